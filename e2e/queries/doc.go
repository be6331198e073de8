// Package queries tests joins that are written as SQL, with PostgreSQL's own answer as the oracle.
package queries
