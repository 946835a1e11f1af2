"""The schema, as numbered steps. Append a step to change it; never edit a released one."""

APPLICATION_ID = int.from_bytes(b"ARMR")

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE collections (
            name TEXT PRIMARY KEY,
            settings TEXT NOT NULL DEFAULT '{}',  -- instructions, verifier, retriever, k, floor
            encoder TEXT,
            encoder_floor REAL,
            query_probe BLOB,  -- each encoder's vector for one fixed text: its fingerprint
            passage_probe BLOB,
            changes INTEGER NOT NULL DEFAULT 0,  -- rises with every write to the entries
            rewrites INTEGER NOT NULL DEFAULT 0  -- rises with those that are not mere additions
        )""",
        """CREATE TABLE entries (
            position INTEGER PRIMARY KEY AUTOINCREMENT,
            collection TEXT NOT NULL REFERENCES collections,
            id TEXT NOT NULL,
            kind TEXT NOT NULL,
            problem TEXT NOT NULL,
            status TEXT NOT NULL,
            source TEXT NOT NULL,
            origin TEXT NOT NULL,
            model TEXT NOT NULL,
            verifier TEXT NOT NULL,
            created TEXT NOT NULL,
            helped INTEGER NOT NULL,
            hurt INTEGER NOT NULL,
            metadata TEXT NOT NULL,
            question TEXT NOT NULL,
            answer TEXT NOT NULL,
            context TEXT NOT NULL,
            title TEXT NOT NULL,
            page INTEGER,
            heading TEXT NOT NULL,
            body TEXT NOT NULL,  -- a rationale's reasoning, or a passage's text
            vector BLOB NOT NULL,  -- little-endian float32
            UNIQUE (collection, id)
        )""",
        "CREATE INDEX entries_by_problem ON entries (collection, problem)",
        "CREATE INDEX entries_by_source ON entries (collection, source)",
        """CREATE VIRTUAL TABLE keywords USING fts5(
            terms, tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* M* Co'"
        )""",
        """CREATE TABLE documents (
            collection TEXT NOT NULL REFERENCES collections,
            source TEXT NOT NULL,
            content_hash TEXT NOT NULL,
            PRIMARY KEY (collection, source)
        )""",
        """CREATE TABLE fitted (
            collection TEXT NOT NULL REFERENCES collections,
            retriever TEXT NOT NULL,
            changes INTEGER NOT NULL,  -- the collection's counter when it was fitted
            parameters BLOB NOT NULL,
            PRIMARY KEY (collection, retriever)
        )""",
        """CREATE TABLE calls (
            collection TEXT NOT NULL REFERENCES collections,
            key TEXT NOT NULL,
            problem TEXT NOT NULL,
            prompt TEXT NOT NULL,  -- a digest
            hints TEXT NOT NULL,  -- the ids of the entries that the reply may quote
            text TEXT NOT NULL,
            cut_off INTEGER NOT NULL,
            prompt_tokens INTEGER NOT NULL,
            output_tokens INTEGER NOT NULL,
            seconds REAL NOT NULL,
            settled INTEGER NOT NULL,
            PRIMARY KEY (collection, key)
        )""",
    ),
    (
        """ALTER TABLE entries ADD COLUMN "group" TEXT NOT NULL DEFAULT ''""",
        "ALTER TABLE fitted ADD COLUMN settings TEXT NOT NULL DEFAULT '{}'",
        """CREATE TABLE unsolved (
            collection TEXT NOT NULL REFERENCES collections,
            problem TEXT NOT NULL,
            "group" TEXT NOT NULL,
            PRIMARY KEY (collection, problem)
        )""",
    ),
    (
        """CREATE TABLE completions (
            id TEXT PRIMARY KEY,
            collection TEXT NOT NULL REFERENCES collections,
            arm TEXT NOT NULL,
            created REAL NOT NULL,
            expires REAL NOT NULL,
            problem TEXT NOT NULL,
            question TEXT NOT NULL,
            context TEXT NOT NULL,
            reply TEXT NOT NULL,
            model TEXT NOT NULL,
            hints TEXT NOT NULL,
            flaw TEXT NOT NULL,
            correct INTEGER,
            feedback TEXT NOT NULL,
            entry TEXT NOT NULL,
            counted TEXT NOT NULL
        )""",
        "CREATE INDEX completions_by_expiry ON completions (expires)",
        "CREATE INDEX completions_waiting ON completions (collection, created) WHERE feedback = ''",
        """CREATE TABLE verdicts (  -- what outlives a completion's text
            id TEXT PRIMARY KEY,
            collection TEXT NOT NULL REFERENCES collections,
            arm TEXT NOT NULL,
            created REAL NOT NULL,
            correct INTEGER NOT NULL
        )""",
        "CREATE INDEX verdicts_in_order ON verdicts (collection, arm, created, correct)",
        """CREATE TABLE usage (
            collection TEXT NOT NULL REFERENCES collections,
            day TEXT NOT NULL,
            arm TEXT NOT NULL,
            requests INTEGER NOT NULL,
            prompt_tokens INTEGER NOT NULL,
            output_tokens INTEGER NOT NULL,
            PRIMARY KEY (collection, day, arm)
        )""",
    ),
    (
        "CREATE INDEX entries_by_kind ON entries (collection, kind, position, status, origin)",
        """CREATE TABLE tags (  -- see tags.py
            tag INTEGER NOT NULL,
            position INTEGER NOT NULL,
            PRIMARY KEY (tag, position)
        ) WITHOUT ROWID""",
        """INSERT INTO tags SELECT tag.value, position
            FROM entries, json_each(tags_of(collection, metadata, source, origin, model)) AS tag""",
        """CREATE TABLE indexes (  -- see graph_file.py
            collection TEXT NOT NULL REFERENCES collections,
            kind TEXT NOT NULL,
            name TEXT NOT NULL,
            nodes INTEGER NOT NULL,
            covered INTEGER NOT NULL,  -- the last position in it
            checksum INTEGER NOT NULL,
            PRIMARY KEY (collection, kind)
        )""",
    ),
    (
        *(
            f"ALTER TABLE {table} ADD COLUMN {column} TEXT NOT NULL DEFAULT ''"
            for table, columns in (
                ("entries", ("owner", "instructions", "doubt", "focus")),
                ("completions", ("owner", "instructions")),
                ("verdicts", ("owner", "problem", "lead")),
                ("calls", ("owner",)),
            )
            for column in columns
        ),
        "ALTER TABLE verdicts ADD COLUMN repeats INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE completions ADD COLUMN metadata TEXT NOT NULL DEFAULT '{}'",
        "CREATE INDEX entries_by_owner ON entries (collection, owner, kind, status, instructions)",
        "CREATE INDEX entries_in_doubt ON entries (collection, position) WHERE doubt != ''",
        "CREATE INDEX entries_long ON entries (collection, position) WHERE length(question) >= 300",
        "CREATE INDEX verdicts_by_lead ON verdicts (collection, lead, created)",
        "ALTER TABLE documents RENAME TO shared_documents",
        """CREATE TABLE documents (
            collection TEXT NOT NULL REFERENCES collections,
            source TEXT NOT NULL,
            content_hash TEXT NOT NULL,
            owner TEXT NOT NULL,
            PRIMARY KEY (collection, owner, source)
        )""",
        "INSERT INTO documents SELECT *, '' FROM shared_documents",
        "DROP TABLE shared_documents",
        """CREATE TABLE templates (  -- see templates.py
            collection TEXT NOT NULL REFERENCES collections,
            piece INTEGER NOT NULL,
            PRIMARY KEY (collection, piece)
        ) WITHOUT ROWID""",
        "CREATE TABLE unscrubbed (mark TEXT NOT NULL)  -- erasures whose bytes may remain",
    ),
)
