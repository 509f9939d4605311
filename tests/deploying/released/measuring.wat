(module
  (memory (export "memory") 1)
  (func (export "reserve") (param i32) (result i32) (drop (memory.grow (local.get 0))) (memory.size))
  (func (export "first") (param i32) (result i32) (i32.load (local.get 0))))
