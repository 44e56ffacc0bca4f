package member

import (
	"fmt"
	"reflect"
)

// peek returns an unexported field of a driver's value, for reading.
//
// The servers report their transaction status, cancel key and parameter types, and the drivers keep
// them private. Asking again would cost a round trip a statement, and inferring them from the SQL would
// be wrong at times. A driver that has renamed the field gets an error, not a guess.
func peek(of any, kind reflect.Kind, path ...string) (reflect.Value, error) {
	v := reflect.Indirect(reflect.ValueOf(of))
	for _, name := range path {
		if v.Kind() != reflect.Struct {
			return v, errDriverChanged(of, path)
		}
		v = v.FieldByName(name)
	}
	if v.Kind() != kind {
		return v, errDriverChanged(of, path)
	}
	return v, nil
}

func errDriverChanged(of any, path []string) error {
	return fmt.Errorf("the driver's %T has no field %v: use the version of the driver that federate's go.mod names", of, path)
}
