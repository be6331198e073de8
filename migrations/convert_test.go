package migrations

import "testing"

func TestColumnsAreConvertedByNameInsideCompositesToo(t *testing.T) {
	d := newDB(t)
	d.up(nil)
	d.exec(`CREATE TYPE old_fields AS (a text, b text, gone text, "N n" bigint);
		CREATE TYPE new_fields AS ("N n" numeric, b text, added text, a text);
		CREATE TABLE old (x integer, y integer, fields old_fields);
		CREATE TABLE new (fields new_fields, added integer, y integer, x integer);
		INSERT INTO old VALUES (1, 2, ('a', 'b', 'gone', 7)), (3, 4, (NULL, NULL, NULL, NULL)), (5, 6, NULL);
		DO $$ BEGIN
			EXECUTE (SELECT format('INSERT INTO new SELECT %s FROM old o', string_agg(coalesce(sql, 'NULL'), ', ' ORDER BY place))
			         FROM pgjoin._columns_by_name('o', 'old', 'new'));
		END $$`)
	d.want(`string_agg(new::text, ' ' ORDER BY x) = '("(7,b,,a)",,2,1) ("(,,,)",,4,3) (,,6,5)' FROM new`)
}
