-- The work of _erase. Without a field it takes the rows as they are given, and lists them too.
CREATE OR REPLACE FUNCTION pgjoin._erase_found(_join text, _found pgjoin._found[], _field text, _value text, _stays_in_stream boolean)
RETURNS TABLE (join_name text, label text, rows bigint)
LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    _spec jsonb := (SELECT spec FROM pgjoin._joins WHERE name = _join);
    _parts integer[] := pgjoin._lock_found(_join, _found);
    _heads bigint[] := ARRAY(SELECT feed_seq FROM pgjoin._all_partitions() WHERE join_name = _join ORDER BY partition);
    _part integer;
    _conditions text[];
    _numbers bigint[];
    _range pgjoin._erased_ranges;
BEGIN
    -- The write also makes a rebuild start again whose copy of the rows has an earlier snapshot.
    UPDATE pgjoin._joins SET erased = erased OR _stays_in_stream WHERE name IN (_join, _join || '__next');
    IF EXISTS (SELECT FROM pgjoin._joins WHERE name = _join || '__next' AND seeding = 'copied') THEN
        RAISE EXCEPTION '% is being rebuilt from a copy of its rows; let `pgjoin rebuild %` finish first', _join, _join
            USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;

    FOR _part IN SELECT DISTINCT part FROM unnest(_found) ORDER BY 1 LOOP
        -- A row may have changed since it was found, and another may have taken its place.
        SELECT array_agg(format('stored.ctid = ANY (%L::tid[])%s AND (%s)', ARRAY(SELECT place FROM unnest(_found) f WHERE (f.holding, part) = (number, _part)),
                                CASE WHEN h.holding ->> 'role' <> 'own' THEN ' AND stored._part + 0 = ' || _part END,
                                CASE WHEN _field IS NULL THEN 'true' ELSE coalesce(pgjoin._row_test(_join, h.holding, _field, _value), 'false') END)
                         ORDER BY number)
        INTO _conditions FROM pgjoin._holdings(_join) h;
        IF _spec ? 'query' OR NOT _spec ? 'tables' THEN
            PERFORM pgjoin._erase_from_tables(_join, _part, _conditions, ARRAY(SELECT DISTINCT holding FROM unnest(_found) WHERE part = _part));
        ELSE
            _numbers := _numbers || pgjoin._erase_from_sides(_join, _part, _conditions);
        END IF;
    END LOOP;
    RETURN QUERY SELECT _join, label, count(*) FROM unnest(_found) f JOIN pgjoin._holdings(_join) ON number = f.holding WHERE _field IS NULL GROUP BY label;
    IF NOT _spec ? 'feed' THEN
        RETURN;
    END IF;

    PERFORM pgjoin._settle(_join);
    FOR _range IN
        SELECT _join, partition, _heads[partition + 1], feed_seq, _numbers FROM pgjoin._all_partitions()
        WHERE join_name = _join AND partition = ANY (_parts) ORDER BY partition
    LOOP
        IF _range.until > _range.after OR _numbers IS NOT NULL THEN
            INSERT INTO pgjoin._erased_ranges SELECT _range.*;
            RETURN QUERY SELECT * FROM pgjoin._erase_from_chains(_range, _stays_in_stream);
        END IF;
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION pgjoin._erase_found FROM PUBLIC;
