// The key search: its form, and explain's answer as a timeline and in words.

import { getExplanation } from './api.js';
import { byId, empty, failure, html, show } from './dom.js';
import { toSecond } from './format.js';
import { fragment } from './place.js';
import { timeline } from './timeline.js';

/** @import {Join, Row} from './api.js' */

/** @type {Record<string, string>} The rest are the reasons of dead letters. */
const TONES = {
  joined: 'good', result: 'good', waiting: 'wait', unmatched: 'wait', held: 'plain', stored: 'plain', deleted: 'plain', expired: 'plain',
  frozen: 'plain',
};

/** @type {?{join: Join, key: string[], rows: Row[]}} */
let current = null;

/** @type {(rows: Row[]) => Element} */
function words(rows) {
  const headings = ['Event', 'Status', 'What happened', 'Arrived (UTC)', 'Kept until'];
  return html('div', { class: 'scroll', tabindex: 0, role: 'group', 'aria-label': 'The key’s events' },
    html('table', { class: 'rows' },
      html('thead', {}, html('tr', {}, ...headings.map((heading) => html('th', { scope: 'col' }, heading)))),
      html('tbody', {}, ...rows.map((row) => html('tr', {},
        html('td', {}, row.event, ' ', html('b', {}, row.id)),
        html('td', {}, html('span', { class: `badge ${TONES[row.status] ?? 'bad'}` }, row.status)),
        html('td', { class: 'detail' }, row.detail),
        html('td', { class: 'time', 'data-label': 'arrived' }, toSecond(row.at)),
        html('td', { class: 'time', 'data-label': 'kept until' }, toSecond(row.until)))))));
}

/** @type {(key: string[]) => string} */
const quoted = (key) => `“${key.join('”, “')}”`;

export function drawTimeline() {
  show('timeline', timeline(current?.rows ?? [], byId('timeline').clientWidth));
}

/** @type {(join: Join, key: string[]) => Promise<void>} */
async function explain(join, key) {
  /** @type {typeof current} */
  const search = { join, key, rows: [] };
  current = search;
  drawTimeline();
  if (key.length === 0 && join.key.length > 0) {
    show('explanation', empty('Enter a key to see what arrived, what joined, what waits, and why.'));
    return;
  }
  show('explanation', empty('Searching…'));
  const answer = await getExplanation(join.name, key).then(({ rows, similar = [] }) => {
    search.rows = rows;
    if (rows.length > 0) return words(rows);
    const subject = key.length > 0 ? quoted(key) : 'this join';
    if (similar.length > 0) return empty(`Nothing is stored for ${subject}. Did you mean ${similar.map(quoted).join(' or ')}?`);
    return empty(`Nothing is stored for ${subject}. Its events have not been read, were filtered out, or have expired.`);
  }, (error) => failure('The search failed', error));
  if (search !== current) return;
  show('explanation', answer);
  drawTimeline();
}

/** @returns {HTMLInputElement[]} */
const inputs = () => [...byId('search').querySelectorAll('input')];

/**
 * Shows the search for a key, unless it is the one shown already.
 * @param {Join} join
 * @param {string[]} key
 */
export function showSearch(join, key) {
  if (current && fragment(current.join.name, current.key) === fragment(join.name, key)) return;
  show('search',
    ...join.key.map((name) => html('label', {}, name,
      html('input', { autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false' }))),
    html('button', {}, 'Explain'));
  inputs().forEach((input, i) => { input.value = key[i] ?? ''; });
  explain(join, key);
}

byId('search').addEventListener('submit', (event) => {
  event.preventDefault();
  if (!current) return;
  const key = inputs().map((input) => input.value);
  // Searched here, because the same key again changes no fragment and should still give a fresh answer.
  explain(current.join, key);
  location.hash = fragment(current.join.name, key);
});
