// Add, replace and remove the files that passages come from.

import {
  Button,
  Empty,
  Facts,
  FileButton,
  Form,
  Line,
  Loading,
  Tag,
  Title,
  Waiting,
} from "../parts/controls.js";
import { html } from "../parts/html.js";
import { Icon } from "../parts/icons.js";
import { counted } from "../parts/words.js";
import { fileName, loadDocuments, loadMoreDocuments, removeDocument } from "../state/documents.js";
import { loadEntries } from "../state/entries.js";
import { notify } from "../state/notice.js";
import { here } from "../state/place.js";
import { get } from "../state/store.js";
import { addFiles, dismissUpload, replaceDocument, replaceTaken } from "../state/uploads.js";
import { useLayoutEffect } from "../vendor/hooks.js";

function onDrag(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  if (event.type !== "drop") return;
  const items = [...event.dataTransfer.items].filter(({ kind }) => kind === "file");
  const files = items.filter((item) => !item.webkitGetAsEntry()?.isDirectory);
  if (files.length < items.length)
    notify("A folder cannot be added. Drop the files that it holds.");
  addFiles(files.map((item) => item.getAsFile()));
}

/** The whole window takes files, since the browser would open one that missed the zone. */
function DropZone() {
  useLayoutEffect(() => {
    const shown = new AbortController();
    for (const type of ["dragover", "drop"])
      addEventListener(type, onDrag, { signal: shown.signal });
    return () => shown.abort();
  }, []);
  return html`
    <div class="drop">
      <${FileButton} kind="primary" icon="upload" multiple onFiles=${addFiles}>Add files<//>
      <p class="quiet">Or drop them here: PDF, Word, PowerPoint, HTML, Markdown, text and tables.</p>
    </div>
  `;
}

function outcome({ status, report, isNew, isSame, error }) {
  if (status === "failed")
    return html`<p class="bad">Not added. ${error}</p>`;
  if (status === "taken")
    return html`<p class="warn">A file of that name is there already.</p>`;
  if (status !== "done")
    return html`<${Waiting}>${status === "reading" ? "Reading…" : "Waiting its turn…"}<//>`;
  const done = isSame
    ? "Unchanged."
    : `${isNew ? "Added" : "Replaced"}: ${counted(report.passages, "new passage")}.`;
  return html`
    <p class="good">${done}</p>
    ${report.unread.map((part) => html`<p class="warn">${part}</p>`)}
  `;
}

function Upload({ upload }) {
  const { key, name, place, status } = upload;
  return html`
    <li>
      <div class="grow">
        <p>
          <strong><bdi>${name}</bdi></strong> <span class="quiet">to <bdi>${place.name}</bdi></span>
        </p>
        ${outcome(upload)}
      </div>
      ${status === "taken" && html`<${Button} onPress=${() => replaceTaken(upload)}>Replace it<//>`}
      ${
        !["waiting", "reading"].includes(status) &&
        html`<${Button} kind="plain" onPress=${() => dismissUpload(key)}>Dismiss<//>`
      }
    </li>
  `;
}

function Document({ file }) {
  const { source, owner, passages, has_more, content_hash } = file;
  const [name, isUpload] = [fileName(source), source.startsWith("upload:")];
  const held = `${has_more ? "over " : ""}${counted(passages, "passage")}`;
  const find = () => loadEntries({ q: source, kind: "passage", status: "active" });
  return html`
    <li>
      <${Icon} name="documents" />
      <div class="grow">
        <div class="headline">
          <strong><bdi>${name}</bdi></strong>
          ${owner && html`<${Tag} tone="info">Owner: <bdi>${owner}</bdi><//>`}
          ${/^(~|$)/.test(content_hash) && html`<${Tag} tone="warn">Not held whole<//>`}
        </div>
        <${Facts}
          items=${[
            html`<a href="#entries" onClick=${find}>${held}</a>`,
            !isUpload && `${source}, which armrag add keeps up to date`,
          ]}
        />
      </div>
      <div class="actions">
        ${
          isUpload &&
          html`
            <${FileButton}
              aria-label="Replace ${name}"
              onFiles=${([chosen]) => replaceDocument(file, chosen)}
            >
              Replace
            <//>
          `
        }
        <${Button} kind="plain" aria-label="Remove ${name}" onPress=${() => removeDocument(file)}>
          Remove
        <//>
      </div>
    </li>
  `;
}

export function Documents() {
  const { known, typed } = here();
  const [list, uploads] = [known.get("documents"), Object.values(get("uploads") ?? {})];
  const { items = [], total, more, q, loading } = list ?? {};
  return html`
    <${Title}
      name="Documents"
      about="Each file is split into passages, which answers draw on and cite."
    />
    <${DropZone} />
    <div aria-live="polite">
      ${
        uploads.length > 0 &&
        html`
          <ul class="files" aria-label="Uploads">
            ${uploads.map((each) => html`<${Upload} key=${each.key} upload=${each} />`)}
          </ul>
        `
      }
    </div>
    ${
      (total > 0 || q) &&
      html`
        <${Form} class="actions" role="search" onSubmit=${loadDocuments}>
          <${Line}
            label="Find by name"
            type="search"
            value=${typed.get("fileSearch") ?? ""}
            onValue=${(text) => typed.set(["fileSearch"], text)}
          />
          <${Button} type="submit">Find<//>
        <//>
        <p class="quiet">${counted(total, "document")}</p>
      `
    }
    ${
      items.length > 0 &&
      html`
        <ul class="files" aria-label="Documents">
          ${items.map(
            (file) => html`<${Document} key="${file.owner} ${file.source}" file=${file} />`,
          )}
        </ul>
      `
    }
    ${total === 0 && html`<${Empty} title=${q ? "No match" : "No documents yet"} />`}
    <${Loading} of=${list} retry=${loadDocuments} />
    ${
      more &&
      !loading &&
      html`<${Button} kind="wide" onPress=${loadMoreDocuments}>Show more<//>`
    }
  `;
}
