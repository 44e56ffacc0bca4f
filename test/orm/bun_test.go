package orm_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/feature"

	"github.com/federate/federate/internal/testdb"
)

type Author struct {
	ID        int64     `bun:",pk,autoincrement"`
	Name      string    `bun:",notnull,unique"`
	Books     []*Book   `bun:"rel:has-many,join:id=author_id"`
	DeletedAt time.Time `bun:",soft_delete,nullzero"`
}

type Book struct {
	ID       int64 `bun:",pk,autoincrement"`
	AuthorID int64
	Author   *Author `bun:"rel:belongs-to,join:author_id=id"`
	Title    string
	Pages    int
}

func TestBun(t *testing.T) {
	eachEngine(t, "shardKey=authors:id;books:author_id", func(t *testing.T, c cluster) {
		ctx, db := t.Context(), openBun(c.engine, c.db)
		run := func(_ any, err error) {
			t.Helper()
			must(t, err)
		}
		run(db.NewCreateTable().Model((*Author)(nil)).Exec(ctx))
		run(db.NewCreateTable().Model((*Book)(nil)).WithForeignKeys().Exec(ctx))
		authors := make([]*Author, 10)
		for i := range authors {
			authors[i] = &Author{Name: fmt.Sprintf(`o'b\%d`, i)}
		}
		run(db.NewInsert().Model(&authors).Exec(ctx))
		var books []*Book
		for i := range 25 {
			books = append(books, &Book{AuthorID: authors[i%10].ID, Title: fmt.Sprintf("t%02d", i), Pages: i})
		}
		run(db.NewInsert().Model(&books).Exec(ctx))
		c.expectSharded(t, "authors", 10)
		c.expectSharded(t, "books", 25)

		var page []*Book
		total, err := db.NewSelect().Model(&page).Relation("Author").Order("title").Limit(3).Offset(11).ScanAndCount(ctx)
		must(t, err)
		equal(t, "total and page", []int{int(total), len(page)}, []int{25, 3})
		for i, book := range page {
			equal(t, "book", fmt.Sprint(book.ID, book.Author.Name), fmt.Sprint(books[11+i].ID, authors[1+i].Name))
		}
		author := &Author{ID: authors[2].ID}
		must(t, db.NewSelect().Model(author).WherePK().Relation("Books").Scan(ctx))
		equal(t, "books of one author", len(author.Books), 3)
		groups, err := db.NewSelect().Model((*Book)(nil)).ColumnExpr("pages % 4").GroupExpr("pages % 4").Count(ctx)
		must(t, err)
		equal(t, "groups", groups, 4)
		exists, err := db.NewSelect().Model((*Book)(nil)).Where("title = ?", "t24").Exists(ctx)
		must(t, err)
		equal(t, "exists", exists, true)

		for _, book := range books {
			book.Pages = 100
		}
		bulk := db.NewUpdate().Model(&books).Column("pages").Bulk()
		if c.engine == testdb.MySQL && c.count(t, c.db, "books WHERE VERSION() LIKE '%MariaDB%'") > 0 {
			bulk = db.NewUpdate().Model((*Book)(nil)).Set("pages = 100").Where("1 = 1") // it lacks the VALUES ROW that Bulk sends
		}
		run(bulk.Exec(ctx))
		equal(t, "updated in bulk", c.count(t, c.db, "books WHERE pages = 100"), 25)

		books[0].Title = "renamed"
		upsert := db.NewInsert().Model(books[0]).On("CONFLICT (id) DO UPDATE").Set("title = EXCLUDED.title")
		if db.HasFeature(feature.InsertOnDuplicateKey) {
			upsert = db.NewInsert().Model(books[0]).On("DUPLICATE KEY UPDATE").Set("title = VALUES(title)")
		}
		run(upsert.Exec(ctx))
		equal(t, "upserted", []int{c.count(t, c.db, "books"), c.count(t, c.db, "books WHERE title = 'renamed'")}, []int{25, 1})

		errGiveUp := errors.New("give up")
		must(t, db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
			run(tx.NewDelete().Model((*Author)(nil)).Where("id IN (?)", bun.List([]int64{authors[0].ID, authors[1].ID, authors[2].ID})).Exec(ctx))
			equal(t, "inner", tx.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
				run(tx.NewDelete().Model((*Book)(nil)).Where("1 = 1").Exec(ctx))
				return errGiveUp
			}), errGiveUp)
			return nil
		}))
		live, err := db.NewSelect().Model((*Author)(nil)).Count(ctx)
		must(t, err)
		equal(t, "authors that are not deleted", live, 7)
		c.expectSharded(t, "books", 25)
	})
}
