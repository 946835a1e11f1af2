"""The schema, as numbered steps. Append a step to change it; never edit a released one.

Its tables and columns are those of a SQLite memory, in the same order, and are explained there.
"""

_NAME = 'text COLLATE "C" NOT NULL'
_COLLECTION = f"collection {_NAME} REFERENCES collections"

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        f"""CREATE TABLE collections (
            name {_NAME} PRIMARY KEY,
            settings text NOT NULL DEFAULT '{{}}',
            encoder text,
            encoder_floor float8,
            query_probe bytea,
            passage_probe bytea,
            changes bigint NOT NULL DEFAULT 0,
            rewrites bigint NOT NULL DEFAULT 0
        )""",
        f"""CREATE TABLE entries (
            position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
            {_COLLECTION},
            id {_NAME},
            kind {_NAME},
            problem {_NAME},
            status {_NAME},
            source {_NAME},
            origin {_NAME},
            model text NOT NULL,
            verifier text NOT NULL,
            created text NOT NULL,
            helped bigint NOT NULL,
            hurt bigint NOT NULL,
            metadata text NOT NULL,
            question text NOT NULL,
            answer text NOT NULL,
            context text NOT NULL,
            title text NOT NULL,
            page bigint,
            heading text NOT NULL,
            body text NOT NULL,
            vector vector NOT NULL,
            "group" {_NAME} DEFAULT '',
            UNIQUE (collection, id)
        ) WITH (toast_tuple_target = 8160)""",
        "CREATE INDEX entries_by_problem ON entries (collection, problem)",
        "CREATE INDEX entries_by_source ON entries (collection, source, position)",
        "CREATE INDEX entries_by_kind ON entries (collection, kind, position, status, origin)",
        "CREATE TEXT SEARCH DICTIONARY stems (TEMPLATE = snowball, language = english)",
        "CREATE TABLE keywords (position bigint PRIMARY KEY, terms text[] NOT NULL)",
        "CREATE INDEX keywords_by_term ON keywords USING gin (terms)",
        "CREATE TABLE tags (tag bigint, position bigint, PRIMARY KEY (tag, position))",
        f"""CREATE TABLE documents (
            {_COLLECTION},
            source {_NAME},
            content_hash text NOT NULL,
            PRIMARY KEY (collection, source)
        )""",
        f"""CREATE TABLE fitted (
            {_COLLECTION},
            retriever {_NAME},
            changes bigint NOT NULL,
            parameters bytea NOT NULL,
            settings text NOT NULL DEFAULT '{{}}',
            PRIMARY KEY (collection, retriever)
        )""",
        f"""CREATE TABLE calls (
            {_COLLECTION},
            key {_NAME},
            problem {_NAME},
            prompt text NOT NULL,
            hints text NOT NULL,
            text text NOT NULL,
            cut_off integer NOT NULL,
            prompt_tokens bigint NOT NULL,
            output_tokens bigint NOT NULL,
            seconds float8 NOT NULL,
            settled integer NOT NULL,
            PRIMARY KEY (collection, key)
        )""",
        f"""CREATE TABLE unsolved (
            {_COLLECTION},
            problem {_NAME},
            "group" {_NAME},
            PRIMARY KEY (collection, problem)
        )""",
        f"""CREATE TABLE completions (
            id {_NAME} PRIMARY KEY,
            {_COLLECTION},
            arm text NOT NULL,
            created float8 NOT NULL,
            expires float8 NOT NULL,
            problem {_NAME},
            question text NOT NULL,
            context text NOT NULL,
            reply text NOT NULL,
            model text NOT NULL,
            hints text NOT NULL,
            flaw text NOT NULL,
            correct integer,
            feedback text NOT NULL,
            entry text NOT NULL,
            counted text NOT NULL
        )""",
        "CREATE INDEX completions_by_expiry ON completions (expires)",
        "CREATE INDEX completions_waiting ON completions (collection, created) WHERE feedback = ''",
        f"""CREATE TABLE verdicts (
            id {_NAME} PRIMARY KEY,
            {_COLLECTION},
            arm {_NAME},
            created float8 NOT NULL,
            correct integer NOT NULL
        )""",
        "CREATE INDEX verdicts_in_order ON verdicts (collection, arm, created, correct)",
        f"""CREATE TABLE usage (
            {_COLLECTION},
            day {_NAME},
            arm {_NAME},
            requests bigint NOT NULL,
            prompt_tokens bigint NOT NULL,
            output_tokens bigint NOT NULL,
            PRIMARY KEY (collection, day, arm)
        )""",
    ),
    (
        *(
            f"ALTER TABLE {table} ADD COLUMN {column} {_NAME} DEFAULT ''"
            for table, columns in (
                ("entries", ("owner", "instructions", "doubt", "focus")),
                ("completions", ("owner", "instructions")),
                ("verdicts", ("owner", "problem", "lead")),
                ("calls", ("owner",)),
            )
            for column in columns
        ),
        "ALTER TABLE verdicts ADD COLUMN repeats integer NOT NULL DEFAULT 0",
        "ALTER TABLE completions ADD COLUMN metadata text NOT NULL DEFAULT '{}'",
        "CREATE INDEX entries_by_owner ON entries "
        "(collection, owner, kind, status, instructions, position)",
        "CREATE INDEX entries_in_doubt ON entries (collection, position) WHERE doubt != ''",
        "CREATE INDEX entries_long ON entries (collection, position) WHERE length(question) >= 300",
        "CREATE INDEX verdicts_by_lead ON verdicts (collection, lead, created)",
        f"ALTER TABLE documents ADD COLUMN owner {_NAME} DEFAULT ''",
        "ALTER TABLE documents DROP CONSTRAINT documents_pkey, "
        "ADD PRIMARY KEY (collection, owner, source)",
        f"CREATE TABLE templates ({_COLLECTION}, piece bigint, PRIMARY KEY (collection, piece))",
        "CREATE TABLE unscrubbed (mark text NOT NULL)",
    ),
)
