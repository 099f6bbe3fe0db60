// A Go client. The folder normops beside it gets include and src. Since cgo compiles only the C files
// beside this one, each source also gets a file here with one line that includes it.
package main

// #cgo CFLAGS: -I${SRCDIR}/normops/include -I${SRCDIR}/normops/src
// #cgo LDFLAGS: -lm
// #include <normops.h>
import "C"

import (
	"fmt"
	"log"
	"unsafe"
)

func main() {
	row := []float32{1, 3}
	data := unsafe.Pointer(&row[0])
	if status := C.normops_layer_norm(C.NORMOPS_F32, 1, 2, data, nil, nil, 0, data); status != C.NORMOPS_OK {
		log.Fatalf("status %d", status)
	}
	fmt.Println(C.GoString(C.normops_isa()), row)
}
