-- Names the tables for Spark. First: SET reel = FOLDER;
CREATE OR REPLACE TEMPORARY VIEW recordings USING parquet OPTIONS (path '${reel}/recordings');
CREATE OR REPLACE TEMPORARY VIEW stacks USING parquet OPTIONS (path '${reel}/stacks');
CREATE OR REPLACE TEMPORARY VIEW findings USING parquet OPTIONS (path '${reel}/findings');
CREATE OR REPLACE TEMPORARY VIEW costs USING parquet OPTIONS (path '${reel}/costs');
CREATE OR REPLACE TEMPORARY VIEW blocks USING parquet OPTIONS (path '${reel}/blocks');
-- The views read this small table many times.
CACHE LAZY TABLE recordings;
