-- Adds a version for each of the ids whose row is not what the mirror last saw, and returns the new head. Since it reads the rows
-- as they are now, it does not matter in which order, or how often, an id comes. An id from the mirror has its `_identity`, since
-- its column may have changed its type since.
CREATE OR REPLACE FUNCTION pgjoin._refresh_mirror(_mirror pgjoin._mirrors, _ids jsonb[]) RETURNS bigint
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    _sql record := pgjoin._mirror_sql(_mirror);
    _parse text := format('SELECT count(k) FROM unnest($1) ids (id), jsonb_to_record(ids.id) k (%s)', _sql.id_columns);
    _count bigint;
    _id jsonb;
    _valid jsonb[];
BEGIN
    BEGIN
        EXECUTE _parse USING _ids;
    EXCEPTION WHEN data_exception OR check_violation THEN
        -- No row can have an id that its column no longer takes.
        FOREACH _id IN ARRAY _ids LOOP
            BEGIN
                EXECUTE _parse USING ARRAY[_id];
                _valid := _valid || _id;
            EXCEPTION WHEN data_exception OR check_violation THEN
                IF NOT _id ? '_identity' THEN
                    INSERT INTO pgjoin._written_ids VALUES (_mirror.id, NULL);
                END IF;
                EXECUTE format('INSERT INTO pgjoin._mirror_%1$s SELECT $1 + 1, seq, identity
                                FROM (SELECT * FROM pgjoin._mirror_%1$s WHERE identity = $2 ORDER BY seq DESC LIMIT 1) last WHERE fields IS NOT NULL',
                               _mirror.id)
                USING _mirror.head, (_id ->> '_identity')::bytea;
                GET DIAGNOSTICS _count = ROW_COUNT;
                _mirror.head := _mirror.head + _count;
            END;
        END LOOP;
        _ids := _valid;
    END;

    EXECUTE format($sql$
        INSERT INTO pgjoin._mirror_%1$s
        SELECT $1 + row_number() OVER (), last.seq, named.identity, live.fields
        FROM (SELECT DISTINCT ON (1) coalesce((ids.id ->> '_identity')::bytea, %4$s) AS identity, ids.id
              FROM unnest($2) ids (id), jsonb_to_record(ids.id) k (%3$s) ORDER BY 1) named
        LEFT JOIN LATERAL (
            SELECT %7$s AS fields FROM jsonb_to_record(named.id) k (%3$s), LATERAL (SELECT * FROM %2$s t WHERE %6$s OFFSET 0) t
            WHERE %5$s = named.identity OFFSET 0) live ON true
        LEFT JOIN LATERAL (SELECT seq, fields FROM pgjoin._mirror_%1$s WHERE identity = named.identity ORDER BY seq DESC LIMIT 1) last ON true
        WHERE live.fields IS DISTINCT FROM last.fields$sql$,
        _mirror.id, _mirror.relation, _sql.id_columns, _sql.identity_of_id, _sql.identity_of_row, _sql.row_has_id, _sql.fields_of_row)
    USING _mirror.head, _ids;
    GET DIAGNOSTICS _count = ROW_COUNT;
    RETURN _mirror.head + _count;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._refresh_mirror FROM PUBLIC;
