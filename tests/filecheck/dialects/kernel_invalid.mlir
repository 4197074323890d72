// RUN: castwise-opt %s --split-input-file --verify-diagnostics

func.func @unbound_variable(%x: !array.nd<f32[n]>) {
  %out = kernel.alloc : f32[n]
  kernel.launch [i < n] {
    // expected-error @below {{'j' is neither an argument's extent nor a loop variable}}
    %0 = kernel.load %x at j : f32
  }
  func.return
}

// -----

func.func @no_work(%x: !array.nd<f32[n]>) {
  // expected-error @below {{has no work for 'j'}}
  kernel.launch [i < n, j < 0] {
  }
  func.return
}

// -----

func.func @variable_defined_twice(%x: !array.nd<f32[n]>) {
  %out = kernel.alloc : f32[n]
  kernel.launch [i < n] {
    // expected-error @below {{defines 'i' again}}
    kernel.for [i < 4] {
    }
  }
  func.return
}

// -----

func.func @load_changes_dtype(%x: !array.nd<f32[n]>) {
  %out = kernel.alloc : f32[n]
  kernel.launch [i < n] {
    // expected-error @below {{gives its buffer's dtype}}
    %0 = kernel.load %x at i : f16
  }
  func.return
}

// -----

func.func @vector_of_three(%x: !array.nd<f32[n]>) {
  %out = kernel.alloc : f32[n]
  kernel.launch [i < n] {
    // expected-error @below {{works on scalars and vectors here}}
    %0 = kernel.load %x at i : f32[3]
  }
  func.return
}

// -----

func.func @store_to_argument(%x: !array.nd<f32[n]>) {
  %out = kernel.alloc : f32[n]
  kernel.launch [i < n] {
    %0 = kernel.load %x at i : f32
    // expected-error @below {{writes to the result of a kernel.alloc}}
    kernel.store %0, %x at i
  }
  func.return
}

// -----

func.func @buffer_as_value(%x: !array.nd<f32[n]>) {
  %out = kernel.alloc : f32[n]
  kernel.launch [i < n] {
    // expected-error @below {{works on scalars and vectors here, not on f32[n]}}
    %0 = array.sin %x : f32[n]
  }
  func.return
}

// -----

func.func @implicit_cast(%x: !array.nd<f32[n]>) {
  %out = kernel.alloc : f32[n]
  kernel.launch [i < n] {
    %0 = array.index i : i32
    // expected-error @below {{converts implicitly; in a kernel, use array.cast}}
    %1 = array.sin %0 : f32
  }
  func.return
}

// -----

func.func @tensor_op_inside(%x: !array.nd<f32[n]>) {
  %out = kernel.alloc : f32[n]
  kernel.launch [i < n] {
    %0 = kernel.load %x at i : f32
    // expected-error @below {{'array.reshape' is not allowed here, in 'kernel.launch'}}
    %1 = array.reshape %0 : f32[1]
  }
  func.return
}

// -----

func.func @reduction_without_join(%x: !array.nd<f32[n]>) {
  %out = kernel.alloc : f32[n]
  kernel.launch [i < n] {
    %0 = kernel.load %x at i : f32
    // expected-error @below {{needs a second region only to reduce}}
    %1 = kernel.loop [j < n] %0 : f32 {
      array.yield %0
    }
  }
  func.return
}

// -----

func.func @shuffle_past_the_end(%x: !array.nd<f32[n]>) {
  %out = kernel.alloc : f32[n]
  kernel.launch [i < n] {
    %0 = kernel.load %x at i : f32[2]
    // expected-error @below {{has only 2 lanes to pick from}}
    %1 = kernel.shuffle %0 pick [2] : f32
  }
  func.return
}

// -----

func.func @combine_wider_than_group(%x: !array.nd<f32[n]>) {
  %out = kernel.alloc : f32[n]
  kernel.launch [i < n] group 32 {
    %0 = kernel.load %x at i : f32
    // expected-error @below {{needs a power of two that divides the work-group}}
    %1 = kernel.combine %0 across 64 : f32 (%a: f32, %b: f32) {
      array.yield %a
    }
  }
  func.return
}

// -----

func.func @levels_mixed(%x: !array.nd<f32[n]>) {
  %out = kernel.alloc : f32[n]
  // expected-error @below {{'array.sin' is not allowed here}}
  %0 = array.sin %x : f32[n]
  func.return
}

// -----

func.func @no_such_unit() {
  kernel.launch [i < 32] group 32 {
    %x = array.constant 0.0 : f32[4]
    // expected-error @below {{has no such format or fragments}}
    %y = kernel.multiply tf32 %x, %x, %x : f32[4]
  }
  func.return
}

// -----

func.func @neighbour_without_stencil(%x: !array.nd<f32[n]>) {
  kernel.launch [i < n] {
    %0 = kernel.load %x at i : f32
    // expected-error @below {{must be in a kernel.stencil}}
    %1 = kernel.neighbour %0 by [1] : f32
  }
  func.return
}

// -----

func.func @stencil_loads_its_field(%x: !array.nd<f32[n]>) {
  %u = kernel.alloc : f32[n]
  kernel.launch [i < n] {
    kernel.stencil [t < 10] %u margins [0] (%own: f32) {
      // expected-error @below {{cannot be in a stencil}}
      %0 = kernel.load %u at 0 : f32
      array.yield %0
    }
  }
  func.return
}
