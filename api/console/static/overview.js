// What each poll tells: the list of joins, and the chosen one's state, charts, ledger and TTLs.

import { chart } from './chart.js';
import { byId, html, problem, show } from './dom.js';
import { compact, count, duration, plural } from './format.js';
import { fragment } from './place.js';
import { samplesOf } from './samples.js';

/** @import {Join} from './api.js' */

/** @type {(join: Join) => {word: string, tone: string}} */
function state(join) {
  if (join.paused) return { word: 'paused', tone: 'plain' };
  if (join.errors.length > 0) return { word: 'failing', tone: 'bad' };
  if (join.lag_events === null) return { word: 'lag unknown', tone: 'plain' };
  if (join.lag_events > 0) return { word: 'catching up', tone: 'wait' };
  return { word: 'caught up', tone: 'good' };
}

/** @type {(joins: Join[], chosen: ?string) => void} */
export function showList(joins, chosen) {
  const focused = document.activeElement?.closest('#joins a')?.getAttribute('href');
  show('joins', ...joins.map((join) => {
    const { word, tone } = state(join);
    return html('a', { href: fragment(join.name), 'aria-current': join.name === chosen ? 'page' : 'false' },
      html('span', { class: 'name' }, join.name), html('span', { class: `state ${tone}` }, word));
  }));
  for (const link of byId('joins').querySelectorAll('a')) {
    if (link.getAttribute('href') === focused) link.focus({ preventScroll: true });
  }
}

/** @type {(value: string, unit: string) => Element} */
const figure = (value, unit) => html('p', { class: 'figure' }, html('strong', {}, value), ` ${unit}`);

/** @type {(pairs: [string, string][]) => Element} */
const facts = (pairs) =>
  html('dl', {}, ...pairs.map(([term, value]) => html('div', {}, html('dt', {}, term), html('dd', {}, value))));

/** @param {Join} join */
function showCharts(join) {
  const samples = samplesOf(join.name);
  const rates = samples.flatMap(({ at, rate }) => (rate === null ? [] : [{ at, value: rate }]));
  const rate = samples.at(-1)?.rate ?? null;
  show('rate',
    rate === null ? figure('–', 'measuring') : figure(rate < 10 ? compact(rate) : count(rate), 'events read a second'),
    chart(rates, byId('rate').clientWidth, 'Events read a second'));

  const lags = samples.flatMap(({ at, lag }) => (lag === null ? [] : [{ at, value: lag }]));
  const lag = join.lag_events;
  const behind = join.lag_seconds ? `, ${duration(join.lag_seconds)} behind` : ' behind';
  show('lag',
    lag === null ? figure('–', 'not measured yet') : figure(count(lag), `${lag === 1 ? 'event' : 'events'}${behind}`),
    chart(lags, byId('lag').clientWidth, 'Events behind'));
}

/** @param {Join} join */
export function showOverview(join) {
  const { word, tone } = state(join);
  const key = join.key.length > 0 ? `on ${join.key.join(', ')}` : 'on one key for everything';
  const about = [`${join.events.join(' and ')} ${key}`.trim(), plural(join.partitions, 'partition')];
  if (join.aggregates.length > 0) about.push(`aggregates: ${join.aggregates.join(', ')}`);
  show('heading', html('h1', {}, join.name), html('span', { class: `badge ${tone}` }, word),
    html('p', { class: 'note' }, about.join(' · ')));
  show('errors', ...join.errors.map((error) => problem(`Lane error: ${error}`)),
    ...join.warnings.map((warning) => html('p', { class: 'problem wait' }, `Warning: ${warning}`)));
  showCharts(join);

  const { read, applied, duplicate, filtered, ignored, rejected } = join.ledger;
  show('ledger', figure(count(read), 'read'),
    facts(Object.entries({ applied, duplicate, filtered, ignored, rejected }).map(([name, n]) => [name, count(n)])));

  const { pending, state: stored, results, changes, dead_letters: deadLetters } = join.ttls;
  show('ttls', facts(Object.entries({ pending, state: stored, results, changes, dead_letters: deadLetters })
    .map(([name, seconds]) => [name, seconds === null ? 'for ever' : duration(seconds)])));
}
