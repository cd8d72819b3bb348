-- The words that a run is found by, in lower case and with spaces between them.
CREATE TABLE words (
    run     TEXT PRIMARY KEY,
    words   TEXT NOT NULL,
    lexemes TSVECTOR GENERATED ALWAYS AS (array_to_tsvector(string_to_array(words, ' '))) STORED
);
CREATE INDEX words_index ON words USING gin (lexemes);
