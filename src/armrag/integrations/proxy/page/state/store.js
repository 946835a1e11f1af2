// The one state. Nothing in it is changed in place, so a part that is the same object is unchanged.
//
//   token, collection     who this tab is, and where it works
//   rights                whose entries the token reached when the typing was done
//   typed[collection]     what has been typed there and not saved
//   known[collection]     what the server has said of it, and the requests under way
//   session, signIn, screen, uploads, dialog, notice

let state = {};
const watchers = [];

const child = (parent, key) => (parent && Object.hasOwn(parent, key) ? parent[key] : undefined);

function replaced(parent, [key, ...rest], value) {
  const own = rest.length ? replaced(child(parent, key), rest, value) : value;
  const changed = { ...parent, [key]: own };
  if (own === undefined) delete changed[key];
  return changed;
}

/** The value at a path of keys. */
export const get = (...path) => path.reduce(child, state);

/** Put a value at a path. With no value, the key is removed. */
export function set(path, value) {
  state = replaced(state, path, value);
  for (const watcher of watchers) watcher();
}

/** Change some fields of the object at a path. With no path, they are the state's own. */
export function merge(path, fields) {
  state = path.length
    ? replaced(state, path, { ...get(...path), ...fields })
    : { ...state, ...fields };
  for (const watcher of watchers) watcher();
}

/** The same three functions, for what lies under a path. */
export const within = (...root) => ({
  get: (...path) => get(...root, ...path),
  set: (path, value) => set([...root, ...path], value),
  merge: (path, fields) => merge([...root, ...path], fields),
});

export const watch = (watcher) => watchers.push(watcher);
