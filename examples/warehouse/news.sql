-- Prints how each city's revenue has changed since this script, or reports.sql, last ran:
--
--   flightlake sql --warehouse /tmp/shop -f news.sql
--
-- In one transaction, the tag moves to just the snapshot that the query has read.
BEGIN;

SELECT city, sum(if(__change_type IN ('I', 'U'), revenue, -revenue)) AS gained
FROM table_changes('shop.city_revenue', after => 'reported')
GROUP BY ALL
ORDER BY city;

ALTER TABLE shop.city_revenue CREATE OR REPLACE TAG reported;
COMMIT;
