-- The reports on the tables that warehouse.yaml loads. From this directory, after the first day's load:
--
--   flightlake sql --warehouse /tmp/shop -f reports.sql
--
-- A server keeps them within a minute of the tables. Without one, run this after each load:
--
--   flightlake sql --warehouse /tmp/shop -c "REFRESH MATERIALIZED VIEW shop.city_revenue"

-- An order counts for the city that its customer was in on that day.
CREATE OR REPLACE MATERIALIZED VIEW shop.daily_revenue WITH ('target_lag' = '1 minute') AS
  SELECT placed AS day, city, count(*) AS orders, sum(amount) AS revenue
  FROM shop.orders JOIN shop.customers USING (customer_key)
  GROUP BY ALL;

-- Refreshing this view refreshes the one above first.
CREATE OR REPLACE MATERIALIZED VIEW shop.city_revenue WITH ('target_lag' = '1 minute') AS
  SELECT city, sum(revenue) AS revenue, max(day) AS last_order
  FROM shop.daily_revenue
  GROUP BY ALL;

-- The starting point for news.sql.
ALTER TABLE shop.city_revenue CREATE OR REPLACE TAG reported;
