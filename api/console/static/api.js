// Calls to the worker's HTTP API, and the shapes of its answers.

/**
 * @typedef {object} Join
 * @property {string} name
 * @property {boolean} paused
 * @property {number} partitions
 * @property {string[]} key
 * @property {string[]} events
 * @property {string[]} aggregates
 * @property {Record<'read'|'applied'|'duplicate'|'filtered'|'ignored'|'rejected', number>} ledger
 * @property {?number} lag_events Null until a worker has measured it.
 * @property {?number} lag_seconds
 * @property {string[]} errors
 * @property {string[]} warnings
 * @property {Record<'pending'|'state'|'results'|'changes'|'dead_letters', ?number>} ttls Seconds; null is for ever.
 */

/** @typedef {{event: string, under_seconds: ?number, count: number}} Age */

/** @typedef {{event: ?string, reason: string, field: ?string, detail: ?string, count: number, last: string}} Cause */

/**
 * @typedef {object} Row A stored row or, without a side, a dead letter.
 * @property {?string} at
 * @property {?string} event
 * @property {?string} id
 * @property {string} status
 * @property {?string} detail
 * @property {?string} until
 * @property {?('left'|'right')} side
 * @property {?string} row_id
 * @property {?string[]} partners
 * @property {?('microseconds'|'number')} unit
 * @property {?number} event_time
 * @property {?number} window_from
 * @property {?number} window_to
 */

const TOKEN = 'pgjoin-token';
const TIMEOUT_MS = 30_000;

export class Unauthorized extends Error {}

/** @param {string} token */
export function setToken(token) {
  sessionStorage.setItem(TOKEN, token);
}

/** @returns {boolean} */
export function hasToken() {
  return sessionStorage.getItem(TOKEN) !== null;
}

/**
 * @template T
 * @param {string} path Relative, so that the console also works under a proxy's prefix.
 * @returns {Promise<T>}
 */
async function get(path) {
  const response = await fetch(path, {
    headers: hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {},
    cache: 'no-store',
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch((cause) => {
    throw new Error('the worker does not answer', { cause });
  });
  if (response.status === 401) throw new Unauthorized('the worker needs its token');
  if (response.ok) return response.json();
  const body = await response.json().catch(() => null);
  throw new Error(body?.error ?? `the worker answered with status ${response.status}`);
}

/** @returns {Promise<{joins: Join[], now: string}>} */
export function getJoins() {
  return get('v1/joins');
}

/** @type {(join: string) => Promise<{ages: Age[]}>} */
export const getPending = (join) => get(`v1/joins/${encodeURIComponent(join)}/pending`);

/** @type {(join: string) => Promise<{causes: Cause[]}>} */
export const getDeadLetters = (join) => get(`v1/joins/${encodeURIComponent(join)}/dead-letters`);

/** @type {(join: string, key: string[]) => Promise<{rows: Row[], similar?: string[][]}>} */
export const getExplanation = (join, key) =>
  get(`v1/joins/${encodeURIComponent(join)}/explain?${new URLSearchParams(key.map((value) => ['key', value]))}`);
