-- What the queries ask about. Run a copy of this statement with values of your own.
CREATE OR REPLACE TEMPORARY VIEW parameters AS
SELECT 'remember_request' AS leaking_function,
       'version' AS label_key,
       '1.4' AS old_value,
       '1.5' AS new_value;
