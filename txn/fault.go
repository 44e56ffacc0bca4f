package txn

import (
	"errors"

	"github.com/go-sql-driver/mysql"
	"github.com/lib/pq"
)

// Fault is what an engine's error means for a transaction.
type Fault uint8

// The faults.
const (
	NotEngine     Fault = iota // not an answer of the engine: a lost connection, a cancel, a refusal of ours
	Ordinary                   // none of those below
	Duplicate                  // a unique key was violated
	LockWait                   // a lock was not granted in time
	Conflict                   // a deadlock or a serialization failure
	NoTable                    // the table does not exist, or not in this snapshot
	Denied                     // the role or the connection may not do this
	NoBranch                   // no such prepared transaction
	CannotPrepare              // the transaction did something that rules out preparing it
	AlreadyDone                // DDL found its object there already, or gone already
	Storage                    // the disk or the memory failed or ran out, which may leave a commit's outcome unknown
)

var postgresFaults = map[string]Fault{
	"23505": Duplicate, "55P03": LockWait, "40001": Conflict, "40P01": Conflict, "42P01": NoTable, "3F000": NoTable,
	"42501": Denied, "25006": Denied, "42704": NoBranch, "0A000": CannotPrepare, "53200": CannotPrepare,
	"42P07": AlreadyDone, "42701": AlreadyDone, "42710": AlreadyDone, "42P06": AlreadyDone, "42723": AlreadyDone,
}

var mysqlFaults = map[uint16]Fault{
	1062: Duplicate, 1205: LockWait, 1213: Conflict, 1020: Conflict, 1614: Conflict, 1146: NoTable, 1412: NoTable,
	1044: Denied, 1142: Denied, 1143: Denied, 1290: Denied, 1792: Denied, 1397: NoBranch,
	1050: AlreadyDone, 1051: AlreadyDone, 1060: AlreadyDone, 1061: AlreadyDone, 1091: AlreadyDone,
	1304: AlreadyDone, 1359: AlreadyDone, 1360: AlreadyDone, 1826: AlreadyDone, 4092: AlreadyDone,
	1026: Storage, 1030: Storage, 1180: Storage,
}

// Classify returns the meaning of err, which may be wrapped.
func Classify(err error) Fault {
	if err == nil {
		return NotEngine
	}
	if e := (*pq.Error)(nil); errors.As(err, &e) {
		return max(postgresFaults[string(e.Code)], Ordinary)
	}
	if e := (*mysql.MySQLError)(nil); errors.As(err, &e) {
		return max(mysqlFaults[e.Number], Ordinary)
	}
	return classifySQLite(err)
}
