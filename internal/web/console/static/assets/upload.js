// Sends files to the server, which keeps them for this tab's session.

import { call } from "./session.js";

// discard frees an upload's room. One that is missed goes when the session ends.
export const discard = (handle) => call("discard", { handle }).catch(() => {});

// upload stores a File and resolves to its handle. onProgress is given the share that has been sent.
export async function upload(file, { onProgress, signal } = {}) {
  const { handle } = await call("upload", { size: file.size });
  try {
    signal?.throwIfAborted();
    await send(file, handle, onProgress, signal);
    return handle;
  } catch (error) {
    discard(handle);
    throw error;
  }
}

// Unlike fetch, XMLHttpRequest tells how much it has sent.
function send(file, handle, onProgress, signal) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", `console/upload/${handle}`);
    request.responseType = "json";
    request.upload.onprogress = (event) => onProgress?.(event.loaded / Math.max(file.size, 1));
    request.onload = () =>
      request.status === 200 ? resolve() : reject(new Error(request.response?.message ?? `The server answered ${request.status} ${request.statusText}.`));
    request.onerror = () => reject(new Error(`${file.name} could not be sent: it is a folder, it has changed, or the server does not answer.`));
    request.onabort = () => reject(signal?.reason ?? new Error("The upload was stopped."));
    signal?.addEventListener("abort", () => request.abort());
    request.send(file);
  });
}
