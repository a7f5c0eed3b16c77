-- The findings that grow fastest in the fleet, by each recording's own verdict.
WITH growth AS (
    SELECT function, sum(bytes_per_second) AS bytes_per_second, count(DISTINCT host) AS growing_hosts
    FROM fleet_growth
    GROUP BY function
), sizes AS (
    SELECT function, count(DISTINCT host) AS hosts, sum(bytes) AS bytes, sum(blocks) AS blocks
    FROM fleet_findings
    GROUP BY function
)
SELECT function, bytes_per_second, growing_hosts, hosts, bytes, blocks
FROM growth LEFT JOIN sizes USING (function)
ORDER BY 2 DESC, 1
LIMIT 20;
