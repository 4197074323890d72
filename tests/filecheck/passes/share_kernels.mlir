// RUN: castwise-opt %s -p share-kernels | filecheck %s

// Three steps that differ in a row and in a counter. The fourth has an index of another form.
ocl.kernel rows_k0 group 1 sizes 1 writes [0] (%data: i32[any]) {
  ocl.id gid loc("a.py":2:0)
  %value = ocl.constant 5 : i32 loc("a.py":2:0)
  ocl.store %value, %data at gid loc("a.py":2:0)
} loc("a.py":2:0)
ocl.kernel rows_k1 group 1 sizes 1 writes [0] (%data: i32[any]) {
  ocl.id gid loc("a.py":2:0)
  %value = ocl.constant 6 : i32 loc("a.py":2:0)
  ocl.store %value, %data at gid + n0 loc("a.py":2:0)
} loc("a.py":2:0)
ocl.kernel rows_k2 group 1 sizes 1 writes [0] (%data: i32[any]) {
  ocl.id gid loc("a.py":2:0)
  %value = ocl.constant 8 : i32 loc("a.py":2:0)
  ocl.store %value, %data at gid + 2 * n0 loc("a.py":2:0)
} loc("a.py":2:0)
ocl.kernel rows_k3 group 1 sizes 1 writes [0] (%data: i32[any]) {
  ocl.id gid loc("a.py":2:0)
  %value = ocl.constant 8 : i32 loc("a.py":2:0)
  ocl.store %value, %data at gid floordiv 2 loc("a.py":2:0)
} loc("a.py":2:0)
func.func @rows(%x: !array.nd<i32[n]>) -> !array.nd<i32[3, n]> attributes {array.sizes = #array.bindings<[n = 9]>} {
  %out = ocl.buffer : i32[3, n]
  ocl.launch rows_k0 %out items n sizes [n]
  ocl.launch rows_k1 %out items n sizes [n]
  ocl.launch rows_k2 %out items n sizes [n]
  ocl.launch rows_k3 %out items n sizes [n]
  func.return %out : !array.nd<i32[3, n]>
}
// CHECK: ocl.kernel rows_k4 group 1 sizes 3
// CHECK: ocl.index n1 + 5 : i32
// CHECK-NEXT: at gid + n2
// CHECK-NOT: ocl.kernel rows_k{{[012]}}
// CHECK: ocl.kernel rows_k3
// CHECK: ocl.launch rows_k4 %out items n sizes [n, 0, 0]
// CHECK-NEXT: ocl.launch rows_k4 %out items n sizes [n, 1, n]
// CHECK-NEXT: ocl.launch rows_k4 %out items n sizes [n, 3, 2 * n]
// CHECK-NEXT: ocl.launch rows_k3 %out items n sizes [n]
