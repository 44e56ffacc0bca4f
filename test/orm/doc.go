// Package orm tests the driver under sqlx, GORM, bun, goose and golang-migrate, each with its default settings.
// It is a module of its own, so that the driver does not depend on them.
package orm
