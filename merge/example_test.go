package merge_test

import (
	"cmp"
	"database/sql/driver"
	"fmt"

	"github.com/federate/federate/merge"
)

// Two members each return their first rows in order; the merge picks the page.
func ExampleOrdered() {
	byID := []merge.SortKey{{Key: merge.Key{Column: 0, Order: merge.Order{
		Compare: func(a, b driver.Value) int { return cmp.Compare(a.(int64), b.(int64)) },
	}}}}
	eu := merge.Rows(2, [][]driver.Value{{int64(1), "Ana"}, {int64(4), "Dirk"}})
	us := merge.Rows(2, [][]driver.Value{{int64(2), "Bo"}, {int64(3), "Cy"}})

	page, err := merge.Collect(merge.Limit(merge.Ordered(byID, eu, us), 1, 2), "paging", merge.NewBudget(1<<20))
	fmt.Println(page, err)
	// Output: [[2 Bo] [3 Cy]] <nil>
}
