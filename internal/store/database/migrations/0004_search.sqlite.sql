-- The words that a run is found by, in lower case and with spaces between them.
CREATE TABLE words (
    n     INTEGER PRIMARY KEY,
    run   TEXT NOT NULL UNIQUE,
    words TEXT NOT NULL
);
CREATE VIRTUAL TABLE words_index USING fts5 (words, content = words, content_rowid = n, tokenize = ascii, detail = none, columnsize = 0, prefix = '2 3 4');
-- Or the index would keep the words of a removed run.
INSERT INTO words_index (words_index, rank) VALUES ('secure-delete', 1);

CREATE TRIGGER words_added AFTER INSERT ON words BEGIN
    INSERT INTO words_index (rowid, words) VALUES (new.n, new.words);
END;
CREATE TRIGGER words_removed AFTER DELETE ON words BEGIN
    INSERT INTO words_index (words_index, rowid, words) VALUES ('delete', old.n, old.words);
END;
CREATE TRIGGER words_changed AFTER UPDATE ON words BEGIN
    INSERT INTO words_index (words_index, rowid, words) VALUES ('delete', old.n, old.words);
    INSERT INTO words_index (rowid, words) VALUES (new.n, new.words);
END;
