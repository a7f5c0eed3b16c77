-- Names the tables for DuckDB. First: SET VARIABLE reel = 'FOLDER';
CREATE OR REPLACE TEMPORARY VIEW recordings AS
FROM read_parquet(getvariable('reel') || '/recordings/*/*.parquet');
CREATE OR REPLACE TEMPORARY VIEW stacks AS
FROM read_parquet(getvariable('reel') || '/stacks/*/*.parquet');
CREATE OR REPLACE TEMPORARY VIEW findings AS
FROM read_parquet(getvariable('reel') || '/findings/*/*.parquet');
CREATE OR REPLACE TEMPORARY VIEW costs AS
FROM read_parquet(getvariable('reel') || '/costs/*/*.parquet');
CREATE OR REPLACE TEMPORARY VIEW blocks AS
FROM read_parquet(getvariable('reel') || '/blocks/*/*.parquet');
