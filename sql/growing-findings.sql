-- The findings that grow fastest in the fleet, by each recording's latest verdict.
SELECT function,
       sum(CASE WHEN is_latest THEN bytes_per_second END) AS bytes_per_second,
       count(DISTINCT CASE WHEN is_latest AND trend = 'growing' THEN host END) AS growing_hosts,
       count(DISTINCT host) AS hosts,
       sum(bytes) AS bytes,
       sum(blocks) AS blocks
FROM fleet_findings
GROUP BY function
HAVING count(CASE WHEN is_latest AND trend = 'growing' THEN 1 END) > 0
ORDER BY 2 DESC, 1
LIMIT 20;
