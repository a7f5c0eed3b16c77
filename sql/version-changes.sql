-- What changed by function from the recordings whose label_key is old_value to those with new_value.
-- The two sides differ in size, so each measure is a mean:
--   leaked     bytes in findings, for each recording
--   growing    bytes a second of growth, for each recording
--   allocated  heap bytes, for each recorded second
--   cpu        seconds on a CPU, for each recorded second
-- A side that did not record what a measure needs is null.
WITH amounts AS (
    SELECT 'leaked' AS measure, function, labels, CAST(bytes AS DOUBLE) AS amount
    FROM fleet_findings
    UNION ALL
    SELECT 'growing', function, labels, bytes_per_second FROM fleet_growth
    UNION ALL
    SELECT 'allocated', function, labels, value
    FROM fleet_costs WHERE cost = 'allocated' AND space = 'heap'
    UNION ALL
    SELECT 'cpu', function, labels, value / 1e9
    FROM fleet_costs WHERE cost = 'cpu' AND unit = 'nanoseconds'
), extents AS (
    SELECT 'leaked' AS measure, labels, 1e0 AS extent
    FROM exports WHERE is_latest AND leaked_bytes IS NOT NULL
    UNION ALL
    SELECT 'growing', labels, 1e0 FROM exports WHERE is_latest AND leaked_bytes IS NOT NULL
    UNION ALL
    SELECT 'allocated', labels, seconds FROM exports WHERE sources LIKE '%heap%'
    UNION ALL
    SELECT 'cpu', labels, seconds
    FROM exports WHERE concat(',', sources) LIKE '%,cpu%' AND cpu_event LIKE '%-clock%'
), sums AS (
    SELECT measure, function,
           sum(CASE WHEN labels[label_key] = old_value THEN amount ELSE 0 END) AS old_sum,
           sum(CASE WHEN labels[label_key] = new_value THEN amount ELSE 0 END) AS new_sum
    FROM amounts CROSS JOIN parameters
    WHERE labels[label_key] IN (old_value, new_value)
    GROUP BY measure, function
), sides AS (
    SELECT measure,
           nullif(sum(CASE WHEN labels[label_key] = old_value THEN extent END), 0) AS old_extent,
           nullif(sum(CASE WHEN labels[label_key] = new_value THEN extent END), 0) AS new_extent
    FROM extents CROSS JOIN parameters
    GROUP BY measure
), means AS (
    SELECT measure, function, old_sum / old_extent AS old_mean, new_sum / new_extent AS new_mean
    FROM sums JOIN sides USING (measure)
), ranked AS (
    SELECT *, row_number() OVER (PARTITION BY measure
                                 ORDER BY abs(new_mean - old_mean) DESC, function) AS place
    FROM means
)
SELECT measure, function, old_mean, new_mean, new_mean - old_mean AS change
FROM ranked
WHERE place <= 10
ORDER BY measure, place;
