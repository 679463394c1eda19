const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
const deduplicate = (items) => [...new Set(items)];

/** Return [min, max] of `getValue(item)`. An hour of notes exceeds the argument limit of `Math.min`. */
function getExtent(items, getValue) {
  let [min, max] = [Infinity, -Infinity];
  for (const item of items) [min, max] = [Math.min(min, getValue(item)), Math.max(max, getValue(item))];
  return [min, max];
}

/** Return the value for `key` from an LRU `cache` of at most `maxSize` entries, calling `createValue` on a miss. */
function getOrCreate(cache, key, maxSize, createValue) {
  const value = cache.has(key) ? cache.get(key) : createValue();
  cache.delete(key);
  cache.set(key, value);
  if (cache.size > maxSize) cache.delete(cache.keys().next().value);
  return value;
}
