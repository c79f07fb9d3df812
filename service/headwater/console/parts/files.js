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

// A data set keeps its id when texts are erased from it, but it loses rows. Its file then no longer
// belongs to it, and would bring those texts back.
const keyOf = ({ id, rows }) => `${id} ${rows}`;

export const keepFile = (dataset, file) =>
  withStore((store) => request(store.put(file, keyOf(dataset))));
export const forgetFiles = () => withStore((store) => request(store.clear()));

// A browser cannot read a file that has been changed or moved since it was chosen, or a folder.
export const isReadable = (file) =>
  file
    .slice(0, 1)
    .arrayBuffer()
    .then(
      () => true,
      () => false,
    );

export async function keptFile(dataset) {
  const file = await withStore((store) => request(store.get(keyOf(dataset))));
  return file && (await isReadable(file)) ? file : undefined;
}

// Forgets the files of data sets that were deleted, or had texts erased, here or elsewhere. The files
// are listed first, so that one which is uploaded meanwhile stays.
export async function forgetStaleFiles(listDatasets) {
  const kept = await withStore((store) => request(store.getAllKeys()));
  if (!kept?.length) return;
  const current = new Set((await listDatasets()).map(keyOf));
  const stale = kept.filter((key) => !current.has(key));
  await withStore((store) => Promise.all(stale.map((key) => request(store.delete(key)))));
}

// Resolves to the files that the user chooses, which may be none.
export function chooseFiles(multiple = false) {
  const input = Object.assign(document.createElement("input"), { type: "file", multiple });
  return new Promise((resolve) => {
    input.onchange = input.oncancel = () => resolve([...input.files]);
    input.click();
  });
}
