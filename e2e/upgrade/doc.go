// Package upgrade guards stored data: it restores a database of each released format, and carries on with and without
// an upgrade. With the build tag released, it also runs the released program beside this one.
//
// A format is these files in testdata, which never change once released:
//
//   - format-N.sql.gz is a dump taken halfway through a log.
//   - format-N.zip holds that log, the definition, and the migrations that were generated from it at the time.
//   - format-N.rows.json.gz holds the rows that the release gave at each stage of the log.
//   - format-N.history.zip holds a definition, and migrations with every sort of change that lead to it.
package upgrade
