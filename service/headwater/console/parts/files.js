// The files that were uploaded from this browser, by data set. The server keeps only the table that
// it read, so reading a file with other options means sending it again.

function request(making) {
  return new Promise((resolve, reject) => {
    making.onsuccess = () => resolve(making.result);
    making.onerror = () => reject(making.error);
  });
}

// If the browser refuses to store a file, the user is asked for it when it is needed.
async function withStore(use) {
  try {
    const opening = indexedDB.open(`headwater ${location.pathname}`);
    opening.onupgradeneeded = () => opening.result.createObjectStore("files");
    const database = await request(opening);
    return await use(database.transaction("files", "readwrite").objectStore("files"));
  } catch {
    return undefined;
  }
}

export const keepFile = (id, file) => withStore((store) => request(store.put(file, id)));
export const forgetFile = (id) => withStore((store) => request(store.delete(id)));

// A browser cannot read a file that has been changed or moved since it was chosen, or a folder.
export const isReadable = (file) =>
  file
    .slice(0, 1)
    .arrayBuffer()
    .then(
      () => true,
      () => false,
    );

export async function keptFile(id) {
  const file = await withStore((store) => request(store.get(id)));
  return file && (await isReadable(file)) ? file : undefined;
}

// Forgets the files of data sets that were deleted elsewhere.
export const keepOnlyFiles = (ids) =>
  withStore(async (store) => {
    for (const id of await request(store.getAllKeys())) if (!ids.includes(id)) store.delete(id);
  });

// Resolves to the files that the user chooses, which may be none.
export function chooseFiles(multiple = false) {
  const input = Object.assign(document.createElement("input"), { type: "file", multiple });
  return new Promise((resolve) => {
    input.onchange = input.oncancel = () => resolve([...input.files]);
    input.click();
  });
}
