// What the browser keeps for one user: values in localStorage, under keys that start with that user's name.

const version = 1;

export function shelfOf(user) {
  const prefix = `user/${encodeURIComponent(user)}/`;

  // A value that is damaged, or that a later release wrote, reads as null.
  function read(name) {
    try {
      const stored = JSON.parse(localStorage.getItem(prefix + name));
      return stored?.version === version ? stored.value : null;
    } catch {
      return null;
    }
  }

  // write returns false if there is no room. It leaves some, since logging out must be able to store its mark.
  function write(name, value) {
    try {
      localStorage.setItem("room", " ".repeat(100));
      localStorage.setItem(prefix + name, JSON.stringify({ version, value }));
      return true;
    } catch {
      return false;
    } finally {
      localStorage.removeItem("room");
    }
  }

  return {
    read,
    write,
    remove: (name) => localStorage.removeItem(prefix + name),
    names: () => Object.keys(localStorage).filter((key) => key.startsWith(prefix)).map((key) => key.slice(prefix.length)),
    // onChange reports what other tabs do.
    onChange: (changed) => addEventListener("storage", ({ key }) => key?.startsWith(prefix) && changed(key.slice(prefix.length))),
  };
}
