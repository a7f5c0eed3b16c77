-- For each value of label_key, the ten functions that spent most time on a CPU themselves.
WITH sums AS (
    SELECT labels[label_key] AS label_value, function,
           sum(value) / 1e9 AS cpu_seconds, count(DISTINCT host) AS hosts
    FROM fleet_costs CROSS JOIN parameters
    WHERE cost = 'cpu' AND unit = 'nanoseconds'
    GROUP BY 1, 2
), ranked AS (
    SELECT *,
           100 * cpu_seconds / nullif(sum(cpu_seconds) OVER (PARTITION BY label_value), 0) AS percent,
           row_number() OVER (PARTITION BY label_value ORDER BY cpu_seconds DESC, function) AS place
    FROM sums
)
SELECT label_value, function, cpu_seconds, percent, hosts
FROM ranked
WHERE place <= 10
ORDER BY label_value NULLS LAST, place;
