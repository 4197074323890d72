// RUN: castwise-opt %s -p branch-unlikely | filecheck %s
// RUN: castwise-opt %s -p branch-unlikely | castwise-opt -t opencl | filecheck %s --check-prefix C

ocl.kernel vector_k0 group 1 writes [0] (%data: f64[any]) {
  %x = ocl.load %data at 0 : f64[4]
  %square = ocl.operator "*" %x, %x : f64[4]
  %slow = ocl.call sin %square : f64[4]
  %large = ocl.operator ">" %square, %x : i64[4]
  %hint = ocl.call unlikely %large : i64[4]
  %y = ocl.call select %x, %slow, %hint : f64[4]
  ocl.store %y, %data at 0
}
// CHECK-LABEL: ocl.kernel vector_k0
// CHECK-NEXT: ocl.load
// CHECK-NEXT: %square = ocl.operator "*"
// CHECK-NEXT: %large = ocl.operator ">"
// CHECK-NEXT: %y = ocl.if [] %large : f64[4] {
// CHECK-NEXT: ocl.call sin %square
// CHECK-NEXT: ocl.call select %x, %{{.*}}, %large
// CHECK: array.yield %x
// C: if (any(v{{[0-9]+}})) {

ocl.kernel needed_anyway_k1 group 1 writes [0] (%data: f32[any]) {
  %x = ocl.load %data at 0 : f32
  %slow = ocl.call sin %x : f32
  %large = ocl.operator ">" %slow, %x : i32
  %hint = ocl.call unlikely %large : i32
  %y = ocl.operator "?:" %hint, %slow, %x : f32
  ocl.store %y, %data at 0
}
// CHECK-LABEL: ocl.kernel needed_anyway_k1
// CHECK-NOT: ocl.if
// CHECK: ocl.operator "?:" %large{{.*}}, %slow

ocl.kernel nested_k9 group 1 writes [0] (%data: f32[any]) {
  %x = ocl.load %data at 0 : f32
  %slow = ocl.call sin %x : f32
  %square = ocl.operator "*" %x, %x : f32
  %rarer = ocl.operator "<" %square, %x : i32
  %inner = ocl.call unlikely %rarer : i32
  %y = ocl.operator "?:" %inner, %slow, %square : f32
  %rare = ocl.operator "==" %x, %x : i32
  %outer = ocl.call unlikely %rare : i32
  %z = ocl.operator "?:" %outer, %y, %x : f32
  ocl.store %z, %data at 0
}
// CHECK-LABEL: ocl.kernel nested_k9
// CHECK: ocl.if [] %rare
// CHECK-NEXT: ocl.operator "*"
// CHECK-NEXT: ocl.operator "<"
// CHECK-NEXT: ocl.if
// CHECK-NEXT: ocl.call sin
