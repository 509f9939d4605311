// y is the sum of each element of x and its mirror image, by way of a copy on the heap.
export function mirror(n: i32, x: usize, y: usize): void {
  const backwards = new StaticArray<f32>(n);
  for (let i = 0; i < n; i++) backwards[n - 1 - i] = load<f32>(x + 4 * i);
  for (let i = 0; i < n; i++) store<f32>(y + 4 * i, load<f32>(x + 4 * i) + backwards[i]);
}
