-- A made-up shop. Its staff use words that the schema does not explain:
--   active customer   closed_on IS NULL        VIP          tier = 3
--   open order        status = 'N'             phone order  channel = 2
--   big order         total_cents >= 20000     running low  stock < 15
--   price             in dollars               revenue      in dollars, of status 'S' only

CREATE TABLE customers (id integer PRIMARY KEY, name text, city text, tier integer, closed_on text);
CREATE TABLE products (id integer PRIMARY KEY, name text, category text, price_cents integer, stock integer);
CREATE TABLE orders (id integer PRIMARY KEY, city text, year integer, status text, channel integer, total_cents integer);

INSERT INTO products (name, category, price_cents, stock) VALUES
    ('kettle', 'kitchen', 3450, 42), ('teapot', 'kitchen', 1875, 14), ('whisk', 'kitchen', 425, 3),
    ('ladle', 'kitchen', 699, 15), ('spade', 'garden', 2790, 12), ('hose', 'garden', 1949, 60),
    ('rake', 'garden', 1525, 0), ('trowel', 'garden', 850, 17), ('stapler', 'office', 1125, 9),
    ('notebook', 'office', 375, 210), ('ruler', 'office', 149, 13), ('binder', 'office', 560, 16),
    ('tent', 'camping', 12995, 4), ('lantern', 'camping', 2280, 11), ('compass', 'camping', 1340, 19),
    ('hammock', 'camping', 4615, 33), ('kite', 'toys', 1599, 14), ('puzzle', 'toys', 1250, 18),
    ('marbles', 'toys', 310, 7), ('drum', 'toys', 2425, 51);

-- Rows are drawn from a fixed pseudo-random sequence, so every run builds the same database.
CREATE TEMP TABLE draws AS
WITH RECURSIVE sequence (i, r) AS (
    SELECT 1, 20260101 UNION ALL SELECT i + 1, r * 48271 % 2147483647 FROM sequence WHERE i < 3000
)
SELECT i, r,
    json_extract('["Austin","Boston","Denver","Miami","Portland","Tucson"]', '$[' || (r % 6) || ']') AS city
FROM sequence;

INSERT INTO customers
SELECT i, 'Customer ' || i, city, 1 + r / 7 % 3, CASE WHEN r / 101 % 4 = 0 THEN '2024-06-30' END
FROM draws WHERE i <= 600;

INSERT INTO orders
SELECT i, city, 2021 + r / 7 % 5, substr('SSSNNX', 1 + r / 53 % 6, 1), 1 + r / 401 % 3, 500 + r / 1999 % 30000
FROM draws;
