const IS_WINDOWS = navigator.platform.startsWith("Win");

/** Decode a percent-encoded path. Unlike `decodeURIComponent`, this accepts bytes that are not valid UTF-8. */
const decodePath = (encoded) => new TextDecoder().decode(Uint8Array.from(unescape(encoded), (c) => c.charCodeAt(0)));

/** Return the absolute file system path for a `url` relative to the page, or null if the page is not on `file:`. */
function resolvePath(url) {
  if (location.protocol !== "file:") return null;
  const { host, pathname } = new URL(url, location.href);
  const path = decodePath(pathname);
  return host ? `//${host}${path}` : IS_WINDOWS ? path.slice(1) : path;
}

/** Return whether the `file:` URL exists. A page cannot read a local file, but an opaque request for it succeeds. */
async function checkExists(url) {
  const controller = new AbortController();
  const exists = await fetch(url, { mode: "no-cors", signal: controller.signal }).then(Boolean, () => false);
  controller.abort();
  return exists;
}

/**
 * Return the path of the recording or the store, or null if it is unknown.
 *
 * `fromPage` and `fromHome` are the optional hints of `path_hints.py`. The result directory may have moved, so each of
 * them, and lastly `fileName`, is also tried relative to every ancestor directory of the page. A directory matches
 * only if it contains `markerFile`.
 */
async function locatePath({ fromPage, fromHome } = {}, { fileName = "", markerFile }) {
  if (location.protocol === "file:") {
    const suffixes = [fromHome, fromPage?.replace(/^(\.\.(\/|$))+/, ""), encodeURIComponent(fileName.toWellFormed())];
    const ancestors = location.pathname.match(/\//g).map((_, depth) => `./${"../".repeat(depth)}`);
    const urls = suffixes.filter(Boolean).flatMap((suffix) => ancestors.map((ancestor) => ancestor + suffix));
    for (const url of deduplicate(fromPage ? [`./${fromPage}`, ...urls] : urls)) {
      if (await checkExists(markerFile ? `${url}/${markerFile}` : url)) return resolvePath(url);
    }
  }
  return fromHome ? `~/${decodePath(fromHome)}` : null;
}
