// Each piece has a twin in NumPy, under its first function's name, in mlir_programs.py.
#id = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
func.func @softmax(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?x?xf32>
  %least = arith.constant 0xFF800000 : f32
  %zero = arith.constant 0.0 : f32
  %lows = call @full(%n, %least) : (index, f32) -> tensor<?xf32>
  %top = linalg.reduce ins(%x : tensor<?x?xf32>) outs(%lows : tensor<?xf32>) dimensions = [1]
    (%a: f32, %b: f32) {
      %m = arith.maximumf %a, %b : f32
      linalg.yield %m : f32
    }
  %tops = linalg.broadcast ins(%top : tensor<?xf32>) outs(%x : tensor<?x?xf32>) dimensions = [1]
  %shifted = arith.subf %x, %tops : tensor<?x?xf32>
  %e = math.exp %shifted : tensor<?x?xf32>
  %zeros = call @full(%n, %zero) : (index, f32) -> tensor<?xf32>
  %sum = linalg.reduce { arith.addf } ins(%e : tensor<?x?xf32>) outs(%zeros : tensor<?xf32>) dimensions = [1]
  %r = linalg.generic {indexing_maps = [#id, #row, #id], iterator_types = ["parallel", "parallel"]}
      ins(%e, %sum : tensor<?x?xf32>, tensor<?xf32>) outs(%x : tensor<?x?xf32>) {
  ^bb0(%a: f32, %b: f32, %o: f32):
    %q = arith.divf %a, %b : f32
    linalg.yield %q : f32
  } -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}
func.func private @full(%n: index, %value: f32) -> tensor<?xf32> {
  %empty = tensor.empty(%n) : tensor<?xf32>
  %r = linalg.fill ins(%value : f32) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
  return %r : tensor<?xf32>
}
// -----
func.func @dense_layer(%x: tensor<?x?xf16>, %w: tensor<3x?xf16>, %c: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %c1 = arith.constant 1 : index
  %k = tensor.dim %w, %c1 : tensor<3x?xf16>
  %empty = tensor.empty(%k) : tensor<?x3xf16>
  %wt = linalg.transpose ins(%w : tensor<3x?xf16>) outs(%empty : tensor<?x3xf16>) permutation = [1, 0]
  %y = linalg.matmul ins(%x, %wt : tensor<?x?xf16>, tensor<?x3xf16>) outs(%c : tensor<?x3xf32>) -> tensor<?x3xf32>
  %bias = arith.constant dense<[0.5, -1.0, 0xFF800000]> : tensor<3xf32>
  %b = linalg.broadcast ins(%bias : tensor<3xf32>) outs(%c : tensor<?x3xf32>) dimensions = [0]
  %r = linalg.max ins(%y, %b : tensor<?x3xf32>, tensor<?x3xf32>) outs(%c : tensor<?x3xf32>) -> tensor<?x3xf32>
  return %r : tensor<?x3xf32>
}
// -----
func.func @named(%a: tensor<5xf32>, %b: tensor<5xf32>, %p: tensor<5xi1>, %i: tensor<5xi8>) -> (tensor<5xf32>, tensor<5xindex>) {
  %0 = linalg.exp ins(%a : tensor<5xf32>) outs(%a : tensor<5xf32>) -> tensor<5xf32>
  %1 = linalg.sqrt ins(%0 : tensor<5xf32>) outs(%a : tensor<5xf32>) -> tensor<5xf32>
  %2 = linalg.log ins(%1 : tensor<5xf32>) outs(%a : tensor<5xf32>) -> tensor<5xf32>
  %3 = linalg.copy ins(%i : tensor<5xi8>) outs(%a : tensor<5xf32>) -> tensor<5xf32>
  %4 = linalg.sub ins(%2, %3 : tensor<5xf32>, tensor<5xf32>) outs(%a : tensor<5xf32>) -> tensor<5xf32>
  %5 = linalg.mul ins(%4, %b : tensor<5xf32>, tensor<5xf32>) outs(%a : tensor<5xf32>) -> tensor<5xf32>
  %6 = linalg.min ins(%a, %b : tensor<5xf32>, tensor<5xf32>) outs(%a : tensor<5xf32>) -> tensor<5xf32>
  %7 = linalg.select ins(%p, %5, %6 : tensor<5xi1>, tensor<5xf32>, tensor<5xf32>) outs(%a : tensor<5xf32>) -> tensor<5xf32>
  %8 = linalg.add ins(%7, %b : tensor<5xf32>, tensor<5xf32>) outs(%a : tensor<5xf32>) -> tensor<5xf32>
  %c7 = arith.constant 7 : index
  %empty = tensor.empty() : tensor<5xindex>
  %9 = linalg.fill ins(%c7 : index) outs(%empty : tensor<5xindex>) -> tensor<5xindex>
  return %8, %9 : tensor<5xf32>, tensor<5xindex>
}
// -----
func.func @quantized(%a: tensor<3x4xi8>, %b: tensor<4x2xi8>, %za: i32, %zb: i32, %c: tensor<3x2xi32>) -> tensor<3x2xi32> {
  %r = linalg.quantized_matmul ins(%a, %b, %za, %zb : tensor<3x4xi8>, tensor<4x2xi8>, i32, i32) outs(%c : tensor<3x2xi32>) -> tensor<3x2xi32>
  return %r : tensor<3x2xi32>
}
// -----
func.func @convolve_and_pool(%x: tensor<?x2x9x8xf32>, %w: tensor<3x2x3x2xf32>, %c: tensor<?x3x4x6xf32>, %p: tensor<?x3x2x3xf32>) -> tensor<?x3x2x3xf32> {
  %y = linalg.conv_2d_nchw_fchw {strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>}
    ins(%x, %w : tensor<?x2x9x8xf32>, tensor<3x2x3x2xf32>) outs(%c : tensor<?x3x4x6xf32>) -> tensor<?x3x4x6xf32>
  %window = tensor.empty() : tensor<2x2xf32>
  %r = linalg.pooling_nchw_max {strides = dense<2> : vector<2xi64>, dilations = dense<1> : vector<2xi64>}
    ins(%y, %window : tensor<?x3x4x6xf32>, tensor<2x2xf32>) outs(%p : tensor<?x3x2x3xf32>) -> tensor<?x3x2x3xf32>
  return %r : tensor<?x3x2x3xf32>
}
// -----
func.func @argmax(%x: tensor<?x?xf32>, %low: tensor<?xf32>, %none: tensor<?xi32>) -> (tensor<?xf32>, tensor<?xi32>) {
  %r:2 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]} ins(%x : tensor<?x?xf32>) outs(%low, %none : tensor<?xf32>, tensor<?xi32>) {
  ^bb0(%a: f32, %best: f32, %at: i32):
    %j = linalg.index 1 : index
    %j32 = arith.index_cast %j : index to i32
    %more = arith.cmpf ogt, %a, %best : f32
    %m = arith.maximumf %a, %best : f32
    %where = arith.select %more, %j32, %at : i32
    linalg.yield %m, %where : f32, i32
  } -> (tensor<?xf32>, tensor<?xi32>)
  return %r#0, %r#1 : tensor<?xf32>, tensor<?xi32>
}
// -----
func.func @zero_signs(%x: tensor<?x2xf32>, %low: tensor<?xf32>, %high: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %0 = linalg.reduce { arith.maximumf } ins(%x : tensor<?x2xf32>) outs(%low : tensor<?xf32>) dimensions = [1]
  %1 = linalg.reduce { arith.minimumf } ins(%x : tensor<?x2xf32>) outs(%high : tensor<?xf32>) dimensions = [1]
  return %0, %1 : tensor<?xf32>, tensor<?xf32>
}
// -----
func.func @embed(%table: tensor<?x4xf32>, %ids: tensor<?xi32>, %out: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<?xi32>) outs(%out : tensor<?x4xf32>) {
  ^bb0(%id: i32, %o: f32):
    %row = arith.index_cast %id : i32 to index
    %j = linalg.index 1 : index
    %v = tensor.extract %table[%row, %j] : tensor<?x4xf32>
    linalg.yield %v : f32
  } -> tensor<?x4xf32>
  return %r : tensor<?x4xf32>
}
// -----
func.func @differences(%x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<?xf32>) {
  ^bb0(%o: f32):
    %i = linalg.index 0 : index
    %inner = arith.cmpi ugt, %i, %c0 : index
    %first = tensor.extract %x[%c0] : tensor<?xf32>
    %d = scf.if %inner -> (f32) {
      %h = arith.subi %i, %c1 : index
      %before = tensor.extract %x[%h] : tensor<?xf32>
      %gap = arith.subf %o, %before : f32
      scf.yield %gap : f32
    } else {
      scf.yield %first : f32
    }
    linalg.yield %d : f32
  } -> tensor<?xf32>
  return %r : tensor<?xf32>
}
// -----
func.func @collatz(%x: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} outs(%x : tensor<?x?xi32>) {
  ^bb0(%o: i32):
    %steps = func.call @steps(%o) : (i32) -> i32
    linalg.yield %steps : i32
  } -> tensor<?x?xi32>
  return %r : tensor<?x?xi32>
}
func.func @steps(%start: i32) -> i32 {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c3 = arith.constant 3 : i32
  %r:3 = scf.while (%n = %start, %k = %c0) : (i32, i32) -> (i32, i32, i1) {
    %more = arith.cmpi sgt, %n, %c1 : i32
    %odd = arith.trunci %n : i32 to i1
    scf.condition(%more) %k, %n, %odd : i32, i32, i1
  } do {
  ^bb0(%k: i32, %n: i32, %odd: i1):
    %next = scf.if %odd -> (i32) {
      %t = arith.muli %n, %c3 : i32
      %u = arith.addi %t, %c1 : i32
      scf.yield %u : i32
    } else {
      %h = arith.shrui %n, %c1 : i32
      scf.yield %h : i32
    }
    %k1 = arith.addi %k, %c1 : i32
    scf.yield %next, %k1 : i32, i32
  }
  return %r#0 : i32
}
// -----
func.func @slices(%x: tensor<?x?xi32>, %at: index, %count: index, %by: index) -> (tensor<?xi32>, tensor<?x?xi32>) {
  %column = tensor.extract_slice %x[%at, 1] [%count, 1] [%by, 1] : tensor<?x?xi32> to tensor<?xi32>
  %r = tensor.insert_slice %column into %x[%at, 0] [1, %count] [1, %by] : tensor<?xi32> into tensor<?x?xi32>
  return %column, %r : tensor<?xi32>, tensor<?x?xi32>
}
// -----
func.func @fixed_slices(%x: tensor<4x6x3xi32>, %at: index) -> (tensor<2x1xi32>, tensor<4x6x3xi32>, tensor<6xi32>) {
  %part = tensor.extract_slice %x[%at, 1, 2] [1, 2, 1] [1, 3, 1] : tensor<4x6x3xi32> to tensor<2x1xi32>
  %r = tensor.insert_slice %part into %x[1, %at, 0] [2, 1, 1] [2, 1, 1] : tensor<2x1xi32> into tensor<4x6x3xi32>
  %back = tensor.extract_slice %x[0, 5, 0] [1, 6, 1] [1, -1, 1] : tensor<4x6x3xi32> to tensor<6xi32>
  return %part, %r, %back : tensor<2x1xi32>, tensor<4x6x3xi32>, tensor<6xi32>
}
// -----
func.func @reshapes(%x: tensor<?x6xi32>) -> (tensor<?xi32>, tensor<?x4xi32>, tensor<?x?xi32>, tensor<3x?x2xi32>) {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<?x6xi32> into tensor<?xi32>
  %n = tensor.dim %flat, %c0 : tensor<?xi32>
  %quarter = arith.divsi %n, %c4 : index
  %fours = tensor.expand_shape %flat [[0, 1]] output_shape [%quarter, 4] : tensor<?xi32> into tensor<?x4xi32>
  %third = arith.divui %n, %c3 : index
  %shape = tensor.from_elements %c3, %third : tensor<2xindex>
  %threes = tensor.reshape %x(%shape) : (tensor<?x6xi32>, tensor<2xindex>) -> tensor<?x?xi32>
  %known = tensor.cast %threes : tensor<?x?xi32> to tensor<3x?xi32>
  %rows = tensor.dim %x, %c0 : tensor<?x6xi32>
  %pairs = tensor.expand_shape %known [[0], [1, 2]] output_shape [3, %rows, 2] : tensor<3x?xi32> into tensor<3x?x2xi32>
  return %flat, %fours, %threes, %pairs : tensor<?xi32>, tensor<?x4xi32>, tensor<?x?xi32>, tensor<3x?x2xi32>
}
// -----
func.func @reshape_by_data(%x: tensor<?xi32>, %shape: tensor<2xi32>, %axis: index) -> (tensor<?x?xi32>, index) {
  %r = tensor.reshape %x(%shape) : (tensor<?xi32>, tensor<2xi32>) -> tensor<?x?xi32>
  %n = tensor.dim %r, %axis : tensor<?x?xi32>
  return %r, %n : tensor<?x?xi32>, index
}
// -----
func.func @joins(%x: tensor<?x2xf32>, %s: f32, %n: index) -> (tensor<?x2xf32>, tensor<?x5xf32>) {
  %one = arith.constant 1.0 : f32
  %square = tensor.from_elements %s, %one, %one, %s : tensor<2x2xf32>
  %rows = tensor.splat %s[%n] : tensor<?x2xf32>
  %all = tensor.concat dim(0) %square, %x, %rows : (tensor<2x2xf32>, tensor<?x2xf32>, tensor<?x2xf32>) -> tensor<?x2xf32>
  %padded = tensor.pad %x low[%n, 1] high[1, 2] {
  ^bb0(%i: index, %j: index):
    tensor.yield %s : f32
  } : tensor<?x2xf32> to tensor<?x5xf32>
  return %all, %padded : tensor<?x2xf32>, tensor<?x5xf32>
}
// -----
func.func @wrapped(%x: tensor<5xf32>) -> tensor<7xf32> {
  %c5 = arith.constant 5 : index
  %r = tensor.pad %x low[0] high[2] {
  ^bb0(%i: index):
    %j = arith.subi %i, %c5 : index
    %v = tensor.extract %x[%j] : tensor<5xf32>
    tensor.yield %v : f32
  } : tensor<5xf32> to tensor<7xf32>
  return %r : tensor<7xf32>
}
// -----
func.func @running_sum(%x: tensor<?xf32>) -> (tensor<?xf32>, f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%out = %x, %total = %zero) -> (tensor<?xf32>, f32) {
    %v = tensor.extract %x[%i] : tensor<?xf32>
    %next = arith.addf %total, %v : f32
    %written = tensor.insert %next into %out[%i] : tensor<?xf32>
    scf.yield %written, %next : tensor<?xf32>, f32
  }
  return %r#0, %r#1 : tensor<?xf32>, f32
}
// -----
func.func @bounds(%from: i32, %to: i32, %by: i32) -> i32 {
  %c0 = arith.constant 0 : i32
  %c3 = arith.constant 3 : i32
  %r = scf.for %i = %from to %to step %by iter_args(%h = %c0) -> (i32) : i32 {
    %t = arith.muli %h, %c3 : i32
    %u = arith.addi %t, %i : i32
    scf.yield %u : i32
  }
  return %r : i32
}
// -----
func.func @histogram(%x: tensor<?xindex>, %bins: tensor<?xi32>) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1 : i32
  %n = tensor.dim %x, %c0 : tensor<?xindex>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%b = %bins) -> (tensor<?xi32>) {
    %at = tensor.extract %x[%i] : tensor<?xindex>
    %old = tensor.extract %b[%at] : tensor<?xi32>
    %new = arith.addi %old, %one : i32
    %written = tensor.insert %new into %b[%at] : tensor<?xi32>
    scf.yield %written : tensor<?xi32>
  }
  return %r : tensor<?xi32>
}
// -----
func.func @tiled(%a: tensor<?x?xf32>, %b: tensor<?x3xf32>, %c: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %m = tensor.dim %a, %c0 : tensor<?x?xf32>
  %k = tensor.dim %a, %c1 : tensor<?x?xf32>
  %r = scf.for %i = %c0 to %m step %c4 iter_args(%out = %c) -> (tensor<?x3xf32>) {
    %h = affine.min affine_map<(d0)[s0] -> (4, s0 - d0)>(%i)[%m]
    %rows = tensor.extract_slice %a[%i, 0] [%h, %k] [1, 1] : tensor<?x?xf32> to tensor<?x?xf32>
    %old = tensor.extract_slice %out[%i, 0] [%h, 3] [1, 1] : tensor<?x3xf32> to tensor<?x3xf32>
    %new = linalg.matmul ins(%rows, %b : tensor<?x?xf32>, tensor<?x3xf32>) outs(%old : tensor<?x3xf32>) -> tensor<?x3xf32>
    %written = tensor.insert_slice %new into %out[%i, 0] [%h, 3] [1, 1] : tensor<?x3xf32> into tensor<?x3xf32>
    scf.yield %written : tensor<?x3xf32>
  }
  return %r : tensor<?x3xf32>
}
// -----
func.func @heat(%u: tensor<?xf32>, %steps: index) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %half = arith.constant 0.5 : f32
  %r = scf.for %t = %c0 to %steps step %c1 iter_args(%v = %u) -> (tensor<?xf32>) {
    %n = tensor.dim %v, %c0 : tensor<?xf32>
    %m = arith.subi %n, %c2 : index
    %empty = tensor.empty(%m) : tensor<?xf32>
    %inner = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i + 2)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
        ins(%empty, %v : tensor<?xf32>, tensor<?xf32>) outs(%empty : tensor<?xf32>) {
    ^bb0(%unused: f32, %right: f32, %o: f32):
      %i = linalg.index 0 : index
      %left = tensor.extract %v[%i] : tensor<?xf32>
      %s = arith.addf %left, %right : f32
      %mean = arith.mulf %s, %half : f32
      linalg.yield %mean : f32
    } -> tensor<?xf32>
    %next = tensor.insert_slice %inner into %v[1] [%m] [1] : tensor<?xf32> into tensor<?xf32>
    scf.yield %next : tensor<?xf32>
  }
  return %r : tensor<?xf32>
}
// -----
func.func @growing(%x: tensor<?xindex>, %n: index) -> tensor<?xindex> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%v = %x) -> (tensor<?xindex>) {
    %item = tensor.from_elements %i : tensor<1xindex>
    %next = tensor.concat dim(0) %v, %item : (tensor<?xindex>, tensor<1xindex>) -> tensor<?xindex>
    scf.yield %next : tensor<?xindex>
  }
  return %r : tensor<?xindex>
}
// -----
func.func @either(%c: i1, %a: tensor<?xf32>, %b: tensor<?xf32>, %n: index) -> (tensor<?xf32>, tensor<?xf32>) {
  %r:2 = scf.if %c -> (tensor<?xf32>, tensor<?xf32>) {
    %head = tensor.extract_slice %a[0] [%n] [1] : tensor<?xf32> to tensor<?xf32>
    scf.yield %a, %head : tensor<?xf32>, tensor<?xf32>
  } else {
    %sum = arith.addf %a, %b : tensor<?xf32>
    scf.yield %b, %sum : tensor<?xf32>, tensor<?xf32>
  }
  return %r#0, %r#1 : tensor<?xf32>, tensor<?xf32>
}
// -----
func.func @switch(%k: index, %x: tensor<3xf32>) -> tensor<3xf32> {
  %r = scf.index_switch %k -> tensor<3xf32>
  case 2 {
    %n = arith.negf %x : tensor<3xf32>
    scf.yield %n : tensor<3xf32>
  }
  case 5 {
    %s = scf.execute_region -> (tensor<3xf32>) {
      %t = arith.mulf %x, %x : tensor<3xf32>
      scf.yield %t : tensor<3xf32>
    }
    scf.yield %s : tensor<3xf32>
  }
  default {
    scf.yield %x : tensor<3xf32>
  }
  return %r : tensor<3xf32>
}
// -----
func.func @parallel(%x: tensor<4x5xi32>, %start: i32) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %c5 = arith.constant 5 : index
  %r = "scf.parallel"(%c1, %c0, %c4, %c5, %c1, %c2, %start) <{operandSegmentSizes = array<i32: 2, 2, 2, 1>}> ({
  ^bb0(%i: index, %j: index):
    %v = tensor.extract %x[%i, %j] : tensor<4x5xi32>
    scf.reduce(%v : i32) {
    ^bb1(%a: i32, %b: i32):
      %s = arith.addi %a, %b : i32
      scf.reduce.return %s : i32
    }
  }) : (index, index, index, index, index, index, i32) -> i32
  return %r : i32
}
// -----
func.func @halving(%x: tensor<?xf32>, %limit: f32) -> tensor<?xf32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %r = scf.while (%v = %x) : (tensor<?xf32>) -> (tensor<?xf32>) {
    %sum = linalg.reduce { arith.addf } ins(%v : tensor<?xf32>) outs(%zero : tensor<f32>) dimensions = [0]
    %total = tensor.extract %sum[] : tensor<f32>
    %more = arith.cmpf ogt, %total, %limit : f32
    scf.condition(%more) %v : tensor<?xf32>
  } do {
  ^bb0(%v: tensor<?xf32>):
    %c0 = arith.constant 0 : index
    %n = tensor.dim %v, %c0 : tensor<?xf32>
    %half = arith.constant 0.5 : f32
    %halves = tensor.splat %half[%n] : tensor<?xf32>
    %next = arith.mulf %v, %halves : tensor<?xf32>
    scf.yield %next : tensor<?xf32>
  }
  return %r : tensor<?xf32>
}
// -----
func.func @selects(%a: tensor<?xf32>, %b: tensor<?xf32>, %c: i1) -> (tensor<?xf32>, tensor<?xf32>, tensor<?xf32>) {
  %less = arith.cmpf olt, %a, %b : tensor<?xf32>
  %0 = arith.select %less, %a, %b : tensor<?xi1>, tensor<?xf32>
  %more = arith.cmpf ogt, %a, %b : tensor<?xf32>
  %1 = arith.select %more, %a, %b : tensor<?xf32>
  %2 = arith.select %c, %a, %b : tensor<?xf32>
  return %0, %1, %2 : tensor<?xf32>, tensor<?xf32>, tensor<?xf32>
}
// -----
module attributes {torch.debug_module_name = "Constants"} {
  func.func @constants(%x: tensor<2xf32> {tag = "x"}) -> (tensor<2xf32>, tensor<2xf32>, tensor<3xf16>, tensor<2xi1>, tensor<2xf32>, i1, tensor<0xi8>, tensor<2xf32>) attributes {llvm.emit_c_interface} {
    %zeros = arith.constant dense<[0.0, -0.0]> : tensor<2xf32> loc(#later)
    %low = arith.constant dense<0xFF800000> : tensor<2xf32>
    %bytes = arith.constant dense<"0x003C00C0007C"> : tensor<3xf16>
    %flags = arith.constant dense<[true, false]> : tensor<2xi1>
    %blob = arith.constant dense_resource<weights> : tensor<2xf32>
    %true = arith.constant true
    %none = arith.constant dense<> : tensor<0xi8>
    return %zeros, %low, %bytes, %flags, %blob, %true, %none, %x : tensor<2xf32>, tensor<2xf32>, tensor<3xf16>, tensor<2xi1>, tensor<2xf32>, i1, tensor<0xi8>, tensor<2xf32>
  }
}
#later = loc("model.py":1:1)
{-# dialect_resources: { builtin: { weights: "0x040000000000803F00000040" } } #-}
// -----
func.func @scrambled(%x: tensor<?xi32>, %table: tensor<7xi32>) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c7 = arith.constant 7 : index
  %factor = arith.constant 100000000 : index
  %n = tensor.dim %x, %c0 : tensor<?xi32>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%v = %x) -> (tensor<?xi32>) {
    %past_32_bits = arith.muli %i, %factor : index
    %at = arith.remsi %past_32_bits, %c7 : index
    %item = tensor.extract %table[%at] : tensor<7xi32>
    %written = tensor.insert %item into %v[%i] : tensor<?xi32>
    scf.yield %written : tensor<?xi32>
  }
  return %r : tensor<?xi32>
}
// -----
func.func @asserting(%x: tensor<?xi32>) -> tensor<?xi32> {
  %zero = arith.constant 0 : i32
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<?xi32>) {
  ^bb0(%o: i32):
    %fine = arith.cmpi ne, %o, %zero : i32
    cf.assert %fine, "an element is \"zero\"\n"
    %q = arith.divsi %o, %o : i32
    linalg.yield %q : i32
  } -> tensor<?xi32>
  return %r : tensor<?xi32>
}
// -----
func.func @shrinking(%x: tensor<?xi32>, %n: index) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%v = %x) -> (tensor<?xi32>) {
    %length = tensor.dim %v, %c0 : tensor<?xi32>
    %m = arith.subi %length, %c1 : index
    %left = tensor.extract_slice %v[0] [%m] [1] : tensor<?xi32> to tensor<?xi32>
    %right = tensor.extract_slice %v[1] [%m] [1] : tensor<?xi32> to tensor<?xi32>
    %d = arith.subi %right, %left : tensor<?xi32>
    scf.yield %d : tensor<?xi32>
  }
  return %r : tensor<?xi32>
}
