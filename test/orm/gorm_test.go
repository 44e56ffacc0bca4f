package orm_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/federate/federate/internal/testdb"
)

type Company struct {
	ID   uint
	Name string `gorm:"size:40"`
}

type User struct {
	gorm.Model
	Email     string `gorm:"size:60;uniqueIndex"`
	Age       int    `gorm:"index;default:18"`
	CompanyID *uint
	Company   *Company
	Pets      []Pet
	Skills    []Skill `gorm:"many2many:user_skills"`
}

type Pet struct {
	ID     uint
	UserID *uint
	Name   string `gorm:"size:40"`
}

type Skill struct {
	Code string `gorm:"primaryKey;size:10"`
}

const gormOptions = "shardKey=users:id;pets:user_id,tableRouting=companies:2"

// definitions records the DDL that GORM sends.
type definitions struct {
	logger.Interface
	sent []string
}

var definesSomething = regexp.MustCompile(`^(CREATE|ALTER|DROP|COMMENT)\b`)

func (d *definitions) Trace(_ context.Context, _ time.Time, statement func() (string, int64), _ error) {
	if text, _ := statement(); definesSomething.MatchString(text) {
		d.sent = append(d.sent, text)
	}
}

func migrated(t *testing.T, c cluster) (*gorm.DB, *definitions) {
	db, err := openGORM(c.engine, c.db)
	must(t, err)
	ddl := &definitions{Interface: logger.Discard}
	db.Logger = ddl
	must(t, db.AutoMigrate(&Company{}, &User{}, &Pet{}, &Skill{}))
	return db, ddl
}

func createUsers(t *testing.T, db *gorm.DB) []User {
	acme := &Company{Name: "Acme"}
	must(t, db.Create(acme).Error)
	users := make([]User, 12)
	for i := range users {
		users[i] = User{Email: fmt.Sprintf("u%02d@example.org", i), Age: 20 + i, Skills: []Skill{{"go"}},
			Pets: []Pet{{Name: fmt.Sprint("cat", i)}, {Name: fmt.Sprint("dog", i)}}}
		if i%2 == 0 {
			users[i].CompanyID = &acme.ID
		}
	}
	must(t, db.CreateInBatches(&users, 5).Error)
	return users
}

func TestGORM_Migration(t *testing.T) {
	eachEngine(t, gormOptions, func(t *testing.T, c cluster) {
		db, ddl := migrated(t, c)
		createUsers(t, db)
		equal(t, "the first run sends DDL", len(ddl.sent) > 0, true)
		c.Reopen(t)
		c.db = c.Federation.DB
		if c.engine == testdb.SQLite {
			// GORM drops a table to change it, which SQLite allows only with foreign keys off.
			var err error
			c.db, err = sql.Open("federate", strings.ReplaceAll(c.DSN, "_foreign_keys=on", "_foreign_keys=off"))
			must(t, err)
			defer c.db.Close()
		}
		db, ddl = migrated(t, c)
		equal(t, "DDL of a second run", ddl.sent, nil)

		m := db.Migrator()
		tables, err := m.GetTables()
		must(t, err)
		tables = slices.DeleteFunc(tables, func(name string) bool { return name == "sqlite_sequence" })
		equal(t, "tables", slices.Sorted(slices.Values(tables)), []string{"companies", "pets", "skills", "user_skills", "users"})
		equal(t, "a key across members shows", m.HasConstraint(&User{}, "Company"), true)

		// SQLite rebuilds the table for these.
		must(t, m.AlterColumn(&Pet{}, "Name"))
		must(t, m.DropColumn(&User{}, "UpdatedAt"))
		equal(t, "dropped column", m.HasColumn(&User{}, "UpdatedAt"), false)
		must(t, m.DropConstraint(&User{}, "Company"))
		equal(t, "dropped key", m.HasConstraint(&User{}, "Company"), false)
		must(t, db.AutoMigrate(&User{}))
		equal(t, "added column and key", m.HasColumn(&User{}, "UpdatedAt") && m.HasConstraint(&User{}, "Company"), true)
		must(t, m.DropIndex(&User{}, "Age"))
		equal(t, "dropped index", m.HasIndex(&User{}, "Age"), false)
		c.expectSharded(t, "users", 12)
		c.expectSharded(t, "pets", 24)

		must(t, m.DropTable("user_skills", &Pet{}, &User{}, &Company{}))
		equal(t, "members with users", c.holders(t, "users"), 0)
	})
}

func TestGORM_Rows(t *testing.T) {
	eachEngine(t, gormOptions, func(t *testing.T, c cluster) {
		db, _ := migrated(t, c)
		users := createUsers(t, db)
		c.expectSharded(t, "users", 12)
		c.expectSharded(t, "pets", 24)
		for _, step := range []func(*testing.T, *gorm.DB, []User){gormReads, gormAssociations, gormTransactions, gormErrors, gormDeletes} {
			step(t, db, users)
		}
	})
}

func gormReads(t *testing.T, db *gorm.DB, users []User) {
	var found []User
	must(t, db.Preload("Pets", func(db *gorm.DB) *gorm.DB { return db.Order("name") }).Preload("Skills").Joins("Company").
		Order("email").Limit(5).Offset(4).Find(&found).Error)
	equal(t, "page", len(found), 5)
	for i, got := range found {
		want := users[4+i]
		equal(t, "user", fmt.Sprint(got.ID, got.Email, got.Skills, got.Company != nil), fmt.Sprint(want.ID, want.Email, want.Skills, i%2 == 0))
		equal(t, "pets", got.Pets, want.Pets)
	}
	var count int64
	must(t, db.Model(&User{}).Joins("JOIN pets ON pets.user_id = users.id").Distinct("users.id").Count(&count).Error)
	equal(t, "owners", count, 12)
	var ages []int
	must(t, db.FindInBatches(&found, 5, func(*gorm.DB, int) error {
		for _, u := range found {
			ages = append(ages, u.Age)
		}
		return nil
	}).Error)
	equal(t, "ages", slices.Sorted(slices.Values(ages)), []int{20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31})
}

func gormAssociations(t *testing.T, db *gorm.DB, users []User) {
	// The pet's shard key changes each time, and so does its member.
	pet := users[0].Pets[0]
	for i := range users[:6] {
		must(t, db.Model(&User{Model: users[i].Model}).Association("Pets").Append(&pet))
		var stored []Pet
		must(t, db.Find(&stored, pet.ID).Error)
		equal(t, "moved pet", stored, []Pet{{pet.ID, &users[i].ID, pet.Name}})
	}
	pet.UserID, pet.Name = &users[7].ID, "saved"
	must(t, db.Save(&pet).Error)
	pets := db.Model(&users[7]).Association("Pets")
	equal(t, "pets", pets.Count(), 3)
	must(t, db.Model(&users[7]).Association("Pets").Replace(&Pet{Name: "fish"}))
	var strays int64
	must(t, db.Model(&Pet{}).Where("user_id IS NULL").Count(&strays).Error)
	equal(t, "pets without an owner", strays, 3)

	users[8].Age = 50
	must(t, db.Save(&users[8]).Error)
	must(t, db.Clauses(clause.OnConflict{Columns: []clause.Column{{Name: "email"}}, DoUpdates: clause.AssignmentColumns([]string{"age"})}).
		Create(&User{Email: users[9].Email, Age: 60}).Error)
	var old []uint
	must(t, db.Model(&User{}).Where("age >= 50").Order("age").Pluck("id", &old).Error)
	equal(t, "saved and upserted", old, []uint{users[8].ID, users[9].ID})
}

func gormTransactions(t *testing.T, db *gorm.DB, _ []User) {
	errGiveUp := errors.New("give up")
	must(t, db.Transaction(func(tx *gorm.DB) error {
		must(t, tx.Create(&User{Email: "outer@tx"}).Error)
		equal(t, "inner", tx.Transaction(func(tx *gorm.DB) error {
			must(t, tx.Create([]User{{Email: "a@tx"}, {Email: "b@tx"}, {Email: "c@tx"}, {Email: "d@tx"}}).Error)
			return errGiveUp
		}), errGiveUp)
		return tx.Transaction(func(tx *gorm.DB) error { return tx.Create(&User{Email: "inner@tx"}).Error })
	}))
	var emails []string
	must(t, db.Model(&User{}).Where("email LIKE ?", "%@tx").Order("email").Pluck("email", &emails).Error)
	equal(t, "committed", emails, []string{"inner@tx", "outer@tx"})
}

func failsWith(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func gormErrors(t *testing.T, db *gorm.DB, users []User) {
	for _, u := range users[:6] {
		failsWith(t, "same email", db.Create(&User{Email: u.Email}).Error, gorm.ErrDuplicatedKey)
	}
	missing := uint(999999)
	failsWith(t, "no such company", db.Create(&User{Email: "x@example.org", CompanyID: &missing}).Error, gorm.ErrForeignKeyViolated)
	failsWith(t, "no such owner", db.Create(&Pet{UserID: &missing}).Error, gorm.ErrForeignKeyViolated)
	failsWith(t, "no such user", db.First(&User{}, missing).Error, gorm.ErrRecordNotFound)
}

func gormDeletes(t *testing.T, db *gorm.DB, _ []User) {
	deleted := db.Where("age BETWEEN 20 AND 25").Delete(&User{})
	must(t, deleted.Error)
	equal(t, "soft-deleted", deleted.RowsAffected, 6)
	var live, all int64
	must(t, db.Model(&User{}).Count(&live).Error)
	must(t, db.Unscoped().Model(&User{}).Count(&all).Error)
	equal(t, "live and all", []int64{live, all}, []int64{8, 14})
}
