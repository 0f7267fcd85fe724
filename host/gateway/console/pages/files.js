// The workspace: looking through it, uploading, downloading and deleting.

/** @import { OwnTenant } from "../types.js" */
import { may } from "../account.js";
import { download, get, inWorkspace, pictureType, request, send } from "../api.js";
import { size, when } from "../format.js";
import { linkTo, route } from "../route.js";
import { Code } from "../ui/code.js";
import { Action, Download, Empty, FilePicker, Table, Tile, useDrop } from "../ui/controls.js";
import { ask, confirmLoss } from "../ui/dialogs.js";
import { Icon } from "../ui/icons.js";
import { useList, useLoad, whenLoaded } from "../ui/loading.js";
import { Page } from "../ui/page.js";
import { tell } from "../ui/toasts.js";
import { html } from "../vendor/page.js";

/** @typedef {{ name: string, type: string, size?: number, modified: string }} FileEntry */

const MAX_PREVIEW_BYTES = 512 << 10;

export function Files() {
  const steps = route.value.item.split("/").filter(Boolean);
  const inFolder = (/** @type {string} */ name) => [...steps, name].join("/");
  const list = useList(inWorkspace(steps.join("/") || "."));
  /** @type {{ value?: OwnTenant, reload: () => Promise<void> }} */
  const tenant = useLoad(async () => (may("settings") ? get("/v1/tenant") : undefined), []);
  const refresh = () => Promise.all([list.reload(), tenant.reload()]);

  const upload = async (/** @type {File[]} */ files) => {
    const taken = files
      .filter(({ name }) => list.value?.some((other) => other.name === name))
      .map(({ name }) => name);
    if (
      taken.length &&
      !(await confirmLoss(
        "Replace",
        taken.join(", "),
        "What is there now goes for good.",
        async () => {},
      ))
    )
      return;
    try {
      for (const file of files) {
        tell(`Uploading ${file.name}…`);
        await request("PUT", inWorkspace(inFolder(file.name)), { body: file });
      }
      tell(`Uploaded ${files.map(({ name }) => name).join(", ")}.`);
    } finally {
      await refresh();
    }
  };
  const row = (/** @type {FileEntry} */ { name, type, size: bytes = 0, modified }) => {
    const [file, isFolder] = [inFolder(name), type === "folder"];
    const loss = isFolder ? "The folder and all that is in it go for good." : "It goes for good.";
    const remove = () =>
      confirmLoss("Delete", name, loss, () => send("DELETE", inWorkspace(file)).then(refresh));
    const cells = [
      isFolder
        ? html`<a class="name" href=${linkTo("files", file)}><${Icon} name="folder" />${name}</a>`
        : html`<${Action} tone="plain name" icon="file" work=${() => preview(file, name, bytes)}
            >${name}<//
          >`,
      type === "file" ? size(bytes) : type,
      when(modified),
      html`<${Action} tone="plain" icon="trash" label="Delete ${name}" work=${remove} />`,
    ];
    return { key: file, cells };
  };
  const buttons = html`<${FilePicker} tone="primary" take=${upload}>Upload<//>`;
  return html`<${Page} title="Files" buttons=${buttons} ...${useDrop(upload)}>
    ${
      tenant.value &&
      html`<dl class="tiles">
        <${Tile}
          name="Stored, with sessions and plugins"
          value=${tenant.value.stored_bytes}
          max=${tenant.value.quotas.storedMib * 2 ** 20}
          show=${size}
        />
      </dl>`
    }
    <nav class="row crumbs" aria-label="Folders">
      ${["Workspace", ...steps].map((name, depth) => html`<a href=${linkTo("files", steps.slice(0, depth).join("/"))}>${name}</a>`)}
    </nav>
    ${whenLoaded(list, (/** @type {FileEntry[]} */ entries) => {
      const sorted = entries.toSorted(
        (a, b) => Number(b.type === "folder") - Number(a.type === "folder"),
      );
      return entries.length
        ? html`<${Table}
              name="Entries"
              headings=${["Name", "Size#", "Changed", ""]}
              rows=${sorted.map(row)}
            />${list.more}`
        : html`<${Empty} title="This folder is empty"
            >Upload or drop a file here, and the agent can read it. What the agent writes is here
            too.<//
          >`;
    })}
  <//>`;
}

/** @param {string} file @param {string} name @param {number} bytes */
async function preview(file, name, bytes) {
  const url = inWorkspace(file);
  let body = html`<p class="quiet">This file cannot be shown here. It has ${size(bytes)}.</p>`;
  if (pictureType(name)) body = html`<${Download} url=${url} name=${name} bytes=${bytes} />`;
  else if (bytes <= MAX_PREVIEW_BYTES) {
    const text = await (await request("GET", url)).text();
    if (!text.includes("\0"))
      body = html`<${Code}
        text=${text.replaceAll("\r\n", "\n")}
        language=${name.split(".").at(-1)}
      />`;
  }
  await ask({ title: name, body, verb: "Download", work: () => download(url, name) });
}
