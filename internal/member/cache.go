package member

import (
	"database/sql/driver"
	"hash/maphash"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// maxCachedText bounds the memory of a cache, here and on the server.
const maxCachedText = 64 << 10

type driverStmt interface {
	driver.Stmt
	driver.StmtQueryContext
	driver.StmtExecContext
}

// prepared is a prepared statement. It is closed once it is neither cached nor in use.
type prepared struct {
	driverStmt
	shape         shape
	cached, inUse bool
	// kinds holds the Go types that each argument has had, for engines that settle on the first.
	kinds []byte
}

func (p *prepared) release() {
	p.inUse = false
	p.closeIfUnused()
}

func (p *prepared) closeIfUnused() {
	if !p.cached && !p.inUse {
		_ = p.Close() // fails only on a lost connection, which the next statement reports
	}
}

// cache keeps a connection's most recently used statements prepared.
type cache struct {
	statements *simplelru.LRU[string, *prepared]
	// seen holds hashes of texts that ran unprepared, so that one-off texts evict nothing.
	seen []uint64
	seed maphash.Seed
}

// newCache returns nil, which holds nothing, unless size is positive.
func newCache(size int) *cache {
	statements, err := simplelru.NewLRU(size, func(_ string, p *prepared) {
		p.cached = false
		p.closeIfUnused()
	})
	if err != nil {
		return nil
	}
	return &cache{statements: statements, seen: make([]uint64, 4*min(size, 1024)), seed: maphash.MakeSeed()}
}

func (c *cache) get(sql string) *prepared {
	if c == nil {
		return nil
	}
	p, _ := c.statements.Get(sql)
	return p
}

func (c *cache) add(sql string, p *prepared) {
	p.cached = true
	c.statements.Add(sql, p)
}

func (c *cache) remove(sql string) { c.statements.Remove(sql) }

func (c *cache) clear() {
	if c != nil {
		c.statements.Purge()
		clear(c.seen)
	}
}

func (c *cache) slot(sql string) (*uint64, uint64) {
	hash := maphash.String(c.seed, sql)
	return &c.seen[hash%uint64(len(c.seen))], hash
}

func (c *cache) see(sql string) {
	slot, hash := c.slot(sql)
	*slot = hash
}

func (c *cache) hasSeen(sql string) bool {
	slot, hash := c.slot(sql)
	return *slot == hash
}
