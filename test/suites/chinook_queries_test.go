package suites

// chinookQueries each order their rows fully or not at all. Sums of money that decide an order are rounded,
// because SQLite's are floats.
var chinookQueries = []struct {
	text      string
	args      []any
	engines   string // all, if empty
	picksText bool   // it returns one of several values that a case-blind collation calls equal
}{
	// One member has the rows.
	{text: `SELECT * FROM Customer WHERE CustomerId = ?`, args: []any{17}},
	{text: `SELECT c.LastName, i.InvoiceDate, i.Total FROM Customer c JOIN Invoice i ON i.CustomerId = c.CustomerId
		WHERE c.CustomerId = 5 ORDER BY i.InvoiceId`},
	{text: `SELECT Name FROM Artist WHERE Name LIKE 'The %' ORDER BY Name`},
	{text: `SELECT e.LastName, m.LastName FROM Employee e LEFT JOIN Employee m ON m.EmployeeId = e.ReportsTo`},
	{text: `SELECT COUNT(*) FROM PlaylistTrack WHERE TrackId BETWEEN ? AND ?`, args: []any{1000, 2499}},

	// Scans, order and limits.
	{text: `SELECT * FROM Track WHERE AlbumId IN (1, 2, 3, 141) OR AlbumId = 229`},
	{text: `SELECT PlaylistId, TrackId FROM PlaylistTrack WHERE TrackId > 990 AND TrackId <= 1000`},
	{text: `SELECT TrackId, Name FROM Track ORDER BY Name, TrackId`},
	{text: `SELECT TrackId FROM Track ORDER BY Composer DESC, Name, TrackId LIMIT 40 OFFSET 960`},
	{text: `SELECT InvoiceId, InvoiceDate, Total FROM Invoice ORDER BY InvoiceDate DESC, InvoiceId LIMIT ? OFFSET ?`, args: []any{10, 5}},
	{text: `SELECT TrackId, Bytes / Milliseconds AS rate FROM Track ORDER BY rate DESC, 1 LIMIT 12`},
	{text: `SELECT DISTINCT BillingCountry, BillingState FROM Invoice ORDER BY 1, 2`},
	{text: `SELECT DISTINCT Name FROM Track`, picksText: true},

	// Aggregates.
	{text: `SELECT COUNT(*), COUNT(Composer), SUM(Bytes), AVG(Milliseconds), MIN(UnitPrice), MAX(Name) FROM Track`},
	{text: `SELECT BillingCountry, COUNT(*), SUM(Total), AVG(Total), MIN(InvoiceDate) FROM Invoice GROUP BY BillingCountry ORDER BY 1`},
	{text: `SELECT Composer, COUNT(*) FROM Track GROUP BY Composer`, picksText: true},
	{text: `SELECT SUM(Total), MAX(InvoiceDate), COUNT(*) FROM Invoice WHERE Total < 0`},
	{text: `SELECT GenreId, COUNT(DISTINCT Composer), COUNT(DISTINCT AlbumId), SUM(DISTINCT UnitPrice) FROM Track GROUP BY GenreId`},
	{text: `SELECT TrackId, COUNT(*) AS n FROM InvoiceLine GROUP BY TrackId HAVING COUNT(*) > 1 ORDER BY n DESC, TrackId LIMIT 20`},
	{text: `SELECT MediaTypeId, SUM(CASE WHEN Composer IS NULL THEN 1 ELSE 0 END) * 100 / COUNT(*) FROM Track GROUP BY MediaTypeId`},

	// Joins of co-located and replicated tables.
	{text: `SELECT c.CustomerId, c.LastName, ROUND(SUM(i.Total), 2) AS spent FROM Customer c JOIN Invoice i USING (CustomerId)
		GROUP BY c.CustomerId, c.LastName ORDER BY spent DESC, c.CustomerId LIMIT 15`},
	{text: `SELECT g.Name, m.Name, COUNT(*), AVG(t.Milliseconds) FROM Track t JOIN Genre g ON g.GenreId = t.GenreId
		JOIN MediaType m ON m.MediaTypeId = t.MediaTypeId GROUP BY g.Name, m.Name ORDER BY 1, 2`},
	{text: `SELECT e.LastName, COUNT(c.CustomerId) FROM Employee e LEFT JOIN Customer c ON c.SupportRepId = e.EmployeeId GROUP BY e.LastName`},

	// Joins across members.
	{text: `SELECT r.Name, COUNT(a.AlbumId) FROM Artist r LEFT JOIN Album a ON a.ArtistId = r.ArtistId
		GROUP BY r.ArtistId, r.Name ORDER BY 2 DESC, r.ArtistId`},
	{text: `SELECT r.Name, ROUND(SUM(l.UnitPrice * l.Quantity), 2) AS sales FROM InvoiceLine l JOIN Track t ON t.TrackId = l.TrackId
		JOIN Album a ON a.AlbumId = t.AlbumId JOIN Artist r ON r.ArtistId = a.ArtistId
		GROUP BY r.ArtistId, r.Name ORDER BY sales DESC, r.ArtistId LIMIT 10`},
	{text: `SELECT i.InvoiceDate, t.Name, l.UnitPrice FROM Invoice i JOIN InvoiceLine l USING (InvoiceId) JOIN Track t USING (TrackId)
		WHERE i.CustomerId = ? ORDER BY l.InvoiceLineId`, args: []any{23}},
	{text: `SELECT p.PlaylistId, p.Name, COUNT(t.TrackId), SUM(t.Milliseconds) FROM Track t JOIN PlaylistTrack x ON x.TrackId = t.TrackId
		RIGHT JOIN Playlist p ON p.PlaylistId = x.PlaylistId GROUP BY p.PlaylistId, p.Name ORDER BY 1`},
	{text: `SELECT a.CustomerId, b.CustomerId FROM Customer a JOIN Customer b ON a.City = b.City AND a.CustomerId < b.CustomerId`},
	{text: `SELECT a.AlbumId, t.TrackId FROM Album a JOIN Track t ON t.Name = a.Title`},
	{text: `SELECT m.Name, k.Country FROM MediaType m CROSS JOIN (SELECT DISTINCT Country FROM Customer) k`},
	{engines: "postgres sqlite", text: `SELECT e.EmployeeId, c.CustomerId FROM Employee e FULL JOIN Customer c ON c.City = e.City`},

	// Subqueries.
	{text: `SELECT COUNT(*) FROM Track WHERE TrackId NOT IN (SELECT TrackId FROM InvoiceLine)`},
	{text: `SELECT Name FROM Artist r WHERE NOT EXISTS (SELECT 1 FROM Album a WHERE a.ArtistId = r.ArtistId)`},
	{text: `SELECT TrackId FROM Track WHERE Milliseconds > (SELECT AVG(Milliseconds) * 7 FROM Track) ORDER BY TrackId`},
	{text: `SELECT i.InvoiceId, (SELECT COUNT(*) FROM InvoiceLine l WHERE l.InvoiceId = i.InvoiceId) FROM Invoice i WHERE i.Total > 13`},
	{text: `SELECT InvoiceId FROM Invoice i WHERE Total = (SELECT MAX(Total) FROM Invoice j WHERE j.BillingCountry = i.BillingCountry)`},
	{text: `SELECT n, COUNT(*) FROM (SELECT TrackId, COUNT(*) AS n FROM PlaylistTrack GROUP BY TrackId) d GROUP BY n ORDER BY n`},

	// Common table expressions and set operations.
	{text: `WITH sold AS (SELECT TrackId, SUM(Quantity) AS n FROM InvoiceLine GROUP BY TrackId)
		SELECT t.GenreId, SUM(n), (SELECT SUM(n) FROM sold) FROM sold JOIN Track t USING (TrackId) GROUP BY t.GenreId`},
	{text: `WITH RECURSIVE chain (id, depth) AS (SELECT SupportRepId, 0 FROM Customer
			UNION ALL SELECT e.ReportsTo, depth + 1 FROM chain JOIN Employee e ON e.EmployeeId = chain.id)
		SELECT id, depth, COUNT(*) FROM chain GROUP BY id, depth`},
	{text: `SELECT City FROM Customer UNION SELECT City FROM Employee ORDER BY 1`, picksText: true},
	{text: `SELECT TrackId FROM InvoiceLine INTERSECT SELECT TrackId FROM PlaylistTrack WHERE PlaylistId = 17 ORDER BY 1`},
	{text: `SELECT ArtistId FROM Artist EXCEPT SELECT ArtistId FROM Album`},
	{text: `SELECT 'tracks', COUNT(*) FROM Track UNION ALL SELECT 'genres', COUNT(*) FROM Genre UNION ALL SELECT 'artists', COUNT(*) FROM Artist`},

	// Windows.
	{text: `SELECT InvoiceId, SUM(Total) OVER (ORDER BY InvoiceDate, InvoiceId), LAG(InvoiceId) OVER (PARTITION BY BillingCountry ORDER BY InvoiceId)
		FROM Invoice ORDER BY InvoiceId`},
	{text: `SELECT * FROM (SELECT GenreId, TrackId, DENSE_RANK() OVER (PARTITION BY GenreId ORDER BY Milliseconds DESC) AS place FROM Track) r
		WHERE place <= 2`},

	// What only some engines have.
	{engines: "postgres", text: `SELECT DISTINCT ON (BillingCountry) BillingCountry, InvoiceId FROM Invoice ORDER BY BillingCountry, Total DESC, InvoiceId`},
	{engines: "postgres", text: `SELECT BillingCountry, EXTRACT(YEAR FROM InvoiceDate), SUM(Total) FROM Invoice GROUP BY GROUPING SETS ((1), (2), ())`},
	{engines: "postgres", text: `SELECT g.Name, t.TrackId FROM Genre g,
		LATERAL (SELECT TrackId FROM public.Track WHERE GenreId = g.GenreId ORDER BY Bytes DESC, TrackId LIMIT 2) t`},
	{engines: "postgres", text: `SELECT MediaTypeId, percentile_cont(0.5) WITHIN GROUP (ORDER BY Bytes), COUNT(*) FILTER (WHERE Composer IS NULL)
		FROM Track WHERE AlbumId = ANY (?) GROUP BY 1`, args: []any{"{1,2,3,4,227,228}"}},
	{engines: "postgres sqlite", text: `SELECT Country, string_agg(LastName, ', ' ORDER BY LastName) FROM Customer GROUP BY Country`},
	{engines: "mysql", text: `SELECT Country, GROUP_CONCAT(LastName ORDER BY LastName SEPARATOR '/') FROM Customer GROUP BY Country`},
	{engines: "mysql", text: `SELECT BillingCountry, YEAR(InvoiceDate) AS y, SUM(Total) FROM Invoice GROUP BY BillingCountry, y WITH ROLLUP`},
	{engines: "postgres mysql", text: `SELECT InvoiceId FROM Invoice WHERE Total > 15 ORDER BY InvoiceId DESC LIMIT 3 FOR UPDATE SKIP LOCKED`},
	{engines: "sqlite", text: `SELECT strftime('%Y', InvoiceDate) AS y, TOTAL(Total) FROM main.Invoice GROUP BY y ORDER BY y`},
	{engines: "sqlite", text: `SELECT TrackId FROM Track ORDER BY Name COLLATE NOCASE, TrackId LIMIT 100 OFFSET 3000`},
}
