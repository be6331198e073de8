// Package tables tests joins that read the user's own tables.
package tables
