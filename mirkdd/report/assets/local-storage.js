/** Return the JSON value stored under `key`, or null if there is none or the browser denies access to its storage. */
function readStoredValue(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

/** Store `value` as JSON under `key`. Return false if the storage is full or disabled. */
function writeStoredValue(key, value) {
  try {
    localStorage.setItem(key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
