-- The hosts on which leaking_function has a finding, with their value of label_key.
WITH parts AS (
    SELECT function, host, labels, NULL AS bytes_per_second, bytes, blocks, lost_bytes, uncertain
    FROM fleet_findings
    UNION ALL
    SELECT function, host, labels, bytes_per_second, 0, 0, NULL, uncertain
    FROM fleet_growth
)
SELECT host,
       labels[label_key] AS label_value,
       sum(bytes_per_second) AS bytes_per_second,
       sum(bytes) AS bytes,
       sum(blocks) AS blocks,
       sum(lost_bytes) AS lost_bytes,
       bool_or(uncertain) AS uncertain
FROM parts JOIN parameters ON function = leaking_function
GROUP BY 1, 2
ORDER BY 3 DESC NULLS LAST, 4 DESC, 1, 2;
