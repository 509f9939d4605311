// Blurs a picture as a wide lens would, so that each point of light becomes a disc. The bottom row stays in focus,
// and the blur grows to RADIUS pixels at the top. Both pictures are binary PPM files.
//
//     lens_blur RADIUS before.ppm after.ppm

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_SIDE = 8192, MAX_RADIUS = 100 };

// A lamp is far brighter than a file can say. With this value, white stands for 50 times the light that it shows.
#define HEADROOM 0.98f

static void fail(const char *message) {
    fprintf(stderr, "lens_blur: %s\n", message);
    exit(1);
}

static int clamp(int x, int low, int high) { return x < low ? low : x > high ? high : x; }

static void to_light(float *light, const unsigned char *pixels, int count) {
    for (int i = 0; i < count; i++) {
        float shown = powf(pixels[i] / 255.0f, 2.2f);
        light[i] = shown / (1 - HEADROOM * shown);
    }
}

static void to_pixels(unsigned char *pixels, const float *light, int count) {
    for (int i = 0; i < count; i++) {
        float shown = light[i] / (1 + HEADROOM * light[i]);
        pixels[i] = 255 * powf(shown, 1 / 2.2f) + 0.5f;
    }
}

static void blur(float *out, const float *in, int width, int height, int top_radius) {
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++) {
            float radius = top_radius * (1 - (y + 1.0f) / height);
            int reach = ceilf(radius);
            float red = 0, green = 0, blue = 0, total = 0;
            for (int dy = -reach; dy <= reach; dy++)
                for (int dx = -reach; dx <= reach; dx++) {
                    float weight = radius + 1 - sqrtf(dx * dx + dy * dy);  // the disc's edge fades over one pixel
                    if (weight <= 0) continue;
                    if (weight > 1) weight = 1;
                    const float *from = in + 3 * (clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1));
                    red += weight * from[0];
                    green += weight * from[1];
                    blue += weight * from[2];
                    total += weight;
                }
            float *to = out + 3 * (y * width + x);
            to[0] = red / total;
            to[1] = green / total;
            to[2] = blue / total;
        }
}

static unsigned char *read_ppm(const char *path, int *width, int *height) {
    FILE *file = fopen(path, "rb");
    if (!file) fail("cannot open the input");
    int white;
    if (fscanf(file, "P6 %d %d %d", width, height, &white) != 3 || white != 255 || fgetc(file) == EOF)
        fail("the input must be a binary PPM file with 8 bits a colour and no comments");
    if (*width < 1 || *height < 1 || *width > MAX_SIDE || *height > MAX_SIDE)
        fail("each side must be 1 to 8192 pixels");
    size_t count = 3 * *width * *height;
    unsigned char *pixels = malloc(count);
    if (!pixels) fail("out of memory");
    if (fread(pixels, 1, count, file) != count) fail("the picture is cut short");
    fclose(file);
    return pixels;
}

static void write_ppm(const char *path, const unsigned char *pixels, int width, int height) {
    FILE *file = fopen(path, "wb");
    if (!file) fail("cannot open the output");
    size_t count = 3 * width * height;
    fprintf(file, "P6\n%d %d\n255\n", width, height);
    if (fwrite(pixels, 1, count, file) != count || fclose(file)) fail("cannot write the picture");
}

int main(int argc, char **argv) {
    int radius, width, height;
    if (argc != 4 || sscanf(argv[1], "%d", &radius) != 1 || radius < 0 || radius > MAX_RADIUS)
        fail("usage: lens_blur RADIUS IN.ppm OUT.ppm, with a radius from 0 to 100");
    unsigned char *pixels = read_ppm(argv[2], &width, &height);

    int count = 3 * width * height;
    float *sharp = malloc(count * sizeof(float)), *blurred = malloc(count * sizeof(float));
    if (!sharp || !blurred) fail("out of memory");
    to_light(sharp, pixels, count);
    blur(blurred, sharp, width, height, radius);
    to_pixels(pixels, blurred, count);

    write_ppm(argv[3], pixels, width, height);
    return 0;
}
