-- The hosts on which leaking_function has a finding, with their value of label_key.
SELECT host,
       labels[label_key] AS label_value,
       sum(CASE WHEN is_latest THEN bytes_per_second END) AS bytes_per_second,
       sum(bytes) AS bytes,
       sum(blocks) AS blocks,
       sum(lost_bytes) AS lost_bytes,
       bool_or(uncertain) AS uncertain
FROM fleet_findings JOIN parameters ON function = leaking_function
GROUP BY 1, 2
ORDER BY 3 DESC NULLS LAST, 4 DESC, 1, 2;
