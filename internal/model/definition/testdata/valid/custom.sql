CREATE TABLE seen (k text);
