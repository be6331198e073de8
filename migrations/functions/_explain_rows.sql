-- Puts into words what a join's _explain found out about a key's rows. Each side is a JSON array of facts, which are a stored
-- row's own columns and those below. A fact that does not apply to a join is left out.
CREATE OR REPLACE FUNCTION pgjoin._explain_rows(_join text, _left_event text, _lefts jsonb, _right_event text, _rights jsonb)
RETURNS pgjoin.explanation[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    _partition integer := coalesce(_lefts -> 0 ->> '_part', _rights -> 0 ->> '_part', '0');
    _now pgjoin._horizons;
    _unshown bigint[];
BEGIN
    SELECT * INTO _now FROM pgjoin._horizons WHERE join_name = _join AND partition = _partition;
    IF coalesce(_lefts -> 0, _rights -> 0) ? 'filter' THEN
        _unshown := pgjoin._unshown_rows(_join, ARRAY(SELECT jsonb_path_query(_lefts, '$[*]._row')::bigint),
                                         ARRAY(SELECT jsonb_path_query(_rights, '$[*]._row')::bigint));
    END IF;
    RETURN ARRAY(
        WITH facts AS MATERIALIZED (
            SELECT s.side, s.event, s.other_event, f.*,
                   (_at > _now.state_horizon OR newest IS TRUE) AND (_met IS NOT FALSE OR _since > _now.pending_horizon) AS alive,
                   CASE WHEN newest OR NOT isfinite(_at) THEN NULL
                        WHEN NOT _met THEN _since + _now.pending_ttl ELSE _at + _now.state_ttl END AS until,
                   (_deleted OR _held OR NOT matchable) IS NOT TRUE AS takes_part
            FROM (VALUES ('left', _left_event, _right_event, _lefts), ('right', _right_event, _left_event, _rights)) s (side, event, other_event, rows),
            jsonb_to_recordset(s.rows) f (
                _row bigint, _at timestamptz, _since timestamptz, _t bigint, _matches integer, _met boolean, _deleted boolean,
                _held boolean, _fields jsonb, label text, matchable boolean, newest boolean,
                -- A left row's partners, or else the rows that are those if both are alive. Without either, all are candidates.
                partners bigint[], candidates bigint[],
                -- Its status while it has no partner.
                idle text,
                unit text, window_from bigint, window_to bigint,
                -- When a held row is released, and when an unmatched one becomes a result.
                release text, emission text,
                -- Whether the join has a filter, and the other side a where.
                filter boolean, other_where boolean,
                -- The other side's row that came closest, if not its newest, and what is wrong with its time or with the rest of it.
                nearest bigint, mistimed text, unfit text)
        ), pairs (l, r) AS MATERIALIZED (
            SELECT _row, unnest(partners) FROM facts
            UNION ALL
            SELECT l._row, r._row
            FROM facts l, unnest(coalesce(l.candidates, ARRAY(SELECT _row FROM facts WHERE side = 'right'))) candidate, facts r
            WHERE l.side = 'left' AND l.partners IS NULL AND l.alive AND l.takes_part
              AND r.side = 'right' AND r._row = candidate AND r.alive AND r.takes_part
        ), found AS (
            SELECT link.side, link._row, array_agg(link.partner ORDER BY link.partner) AS rows,
                   array_to_string((array_agg(listed.label ORDER BY listed._row) FILTER (WHERE listed._row IS NOT NULL))[:10], ', ')
                   || CASE WHEN count(*) > 10 THEN ' and others' ELSE '' END AS labels
            FROM (SELECT 'left', l, r FROM pairs UNION ALL SELECT 'right', r, l FROM pairs) link (side, _row, partner)
            LEFT JOIN facts listed ON listed.side <> link.side AND listed._row = link.partner
            GROUP BY link.side, link._row
        )
        SELECT ROW(
            nullif(coalesce(this._since, this._at), 'infinity'), this.event, this.label, status,
            concat_ws('; ',
                CASE status
                    WHEN 'deleted' THEN 'deleted or filtered out; only its version is remembered'
                    WHEN 'held' THEN 'held until its side''s clock reaches ' || this.release
                    WHEN 'expired' THEN 'its TTL has run out; any results that it had are frozen'
                    WHEN 'joined' THEN coalesce('matched ' || this.other_event || ' ' || found.labels,
                                                format('matched a %s that is no longer listed', this.other_event))
                    WHEN 'stored' THEN format('no listed %s has picked it', this.other_event)
                    ELSE coalesce(miss.reason, format('no %s is stored for this key', this.other_event)
                        || CASE WHEN this.other_where THEN '; one that failed its where would have left no trace' ELSE '' END)
                END,
                CASE WHEN status = 'joined' AND this._row = ANY (_unshown) THEN 'the filter has refused its pairs, so it is in no result'
                     WHEN status = 'joined' AND this.filter THEN 'a pair is a result only if it passes the filter' END,
                'it becomes an unmatched result ' || this.emission,
                CASE WHEN this._at > this._since AND isfinite(this._at) THEN 'corrected at ' || this._at END),
            this.until, this._fields, this.side, this._row,
            CASE WHEN this.side = 'left' THEN found.rows END, this.unit, this._t, this.window_from, this.window_to
        )::pgjoin.explanation
        FROM facts this
        LEFT JOIN found USING (side, _row)
        CROSS JOIN LATERAL (
            SELECT CASE WHEN this._deleted THEN 'deleted'
                        WHEN this._held THEN 'held'
                        WHEN NOT this.alive THEN 'expired'
                        WHEN found.rows IS NOT NULL OR this._matches > 0 THEN 'joined'
                        ELSE this.idle END
        ) decided (status)
        LEFT JOIN LATERAL (
            SELECT concat_ws(' ', other.event, other.label,
                CASE WHEN NOT this.matchable THEN 'cannot match a null key or time'
                     WHEN other._deleted THEN 'was deleted or filtered out'
                     WHEN this.mistimed IS NOT NULL THEN this.mistimed
                     WHEN other._held THEN 'is still held by the delay'
                     WHEN NOT other.alive THEN 'has expired'
                     ELSE coalesce(this.unfit, 'suits it, but no result of the two is kept') END) AS reason
            FROM facts other
            WHERE other.side <> this.side AND other._row = coalesce(this.nearest, other._row)
            ORDER BY other._row DESC LIMIT 1
        ) miss ON true);
END
$$;
REVOKE ALL ON FUNCTION pgjoin._explain_rows FROM PUBLIC;
