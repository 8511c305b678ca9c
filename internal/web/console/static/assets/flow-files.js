// The files that the user has picked for a flow's file steps. They are sent for each run, and discarded after it.

import { discard, upload } from "./upload.js";

// picked has the Files for each path of the flow. Spare has, by name, others that were picked along with them.
const picked = new Map();
const spare = new Map();

export const isGlob = (path) => /[*?[]/.test(path.replace(/\$\{\w+\}/g, "")) || path.endsWith("/");
const baseName = (path) => path.split(/[/\\]/).at(-1);

export const filesFor = (path) => picked.get(path) ?? (spare.has(baseName(path)) ? [spare.get(baseName(path))] : []);

// pick takes one file for a path, whatever its name. Of several, it takes the one of that name, and keeps the rest for other paths.
export function pick(path, files) {
  if (isGlob(path)) return picked.set(path, files.toSorted((a, b) => (a.name < b.name ? -1 : 1)));
  const own = files.length === 1 && !path.includes("${") ? files[0] : files.find(({ name }) => name === baseName(path));
  if (own) picked.set(path, [own]);
  keepSpare(files.filter((file) => file !== own));
}

export const keepSpare = (files) => files.forEach((file) => spare.set(file.name, file));

export function forgetFiles() {
  picked.clear();
  spare.clear();
}

// withUploads gives run the arguments that stand for the steps' files.
export async function withUploads(steps, signal, say, run) {
  const [uploads, globs] = [new Map(), new Map()];
  try {
    for (const path of new Set(steps.flatMap((step) => step.paths ?? []))) {
      for (const file of filesFor(path)) {
        const label = isGlob(path) ? `${path}: ${file.name}` : path;
        if (isGlob(path)) globs.set(path, [...(globs.get(path) ?? []), label]);
        uploads.set(label, await upload(file, { signal, onProgress: (share) => say(`Sending ${file.name}: ${Math.round(100 * share)}%`) }));
      }
    }
    signal.throwIfAborted();
    return await run({ uploads: Object.fromEntries(uploads), globs: Object.fromEntries(globs) });
  } finally {
    uploads.forEach(discard);
  }
}
