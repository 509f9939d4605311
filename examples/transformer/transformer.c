// Fills in the missing letters of a text with a small transformer encoder, of the same kind as BERT.
// Each line of standard input is one sequence, each character is one token, and `_` marks a gap.
//
//     transformer weights.bin < gaps.txt

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { VOCAB = 128, CONTEXT = 40, WIDTH = 64, HIDDEN = 128, HEADS = 4, HEAD = WIDTH / HEADS, LAYERS = 2 };

typedef struct {
    float *qkv, *project, *up, *down;
} Layer;

typedef struct {
    float *token, *position, *unembed;
    Layer layers[LAYERS];
} Model;

static void fail(const char *message) {
    fprintf(stderr, "transformer: %s\n", message);
    exit(1);
}

static void *resize(void *old, size_t count, size_t size) {
    void *memory = count <= SIZE_MAX / size ? realloc(old, count * size) : NULL;
    if (!memory) fail("out of memory");
    return memory;
}

static float *floats(int rows, int columns) { return resize(NULL, rows, columns * sizeof(float)); }

// A matrix is stored as one float, its scale, and then a signed byte for each weight.
static float *read_matrix(FILE *file, int rows, int columns) {
    size_t count = rows * columns;
    float scale, *matrix = floats(rows, columns);
    int8_t *bytes = resize(NULL, count, 1);
    if (fread(&scale, sizeof scale, 1, file) != 1 || fread(bytes, 1, count, file) != count)
        fail("the file of weights is too short");
    for (size_t i = 0; i < count; i++) matrix[i] = scale * bytes[i];
    free(bytes);
    return matrix;
}

static Model read_model(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) fail("cannot open the file of weights");
    Model model;
    model.token = read_matrix(file, VOCAB, WIDTH);
    model.position = read_matrix(file, CONTEXT, WIDTH);
    for (int l = 0; l < LAYERS; l++) {
        model.layers[l].qkv = read_matrix(file, 3 * WIDTH, WIDTH);
        model.layers[l].project = read_matrix(file, WIDTH, WIDTH);
        model.layers[l].up = read_matrix(file, HIDDEN, WIDTH);
        model.layers[l].down = read_matrix(file, WIDTH, HIDDEN);
    }
    model.unembed = read_matrix(file, VOCAB, WIDTH);
    fclose(file);
    return model;
}

static void linear(float *out, const float *in, const float *weights, int tokens, int inputs, int outputs) {
    for (int t = 0; t < tokens; t++)
        for (int o = 0; o < outputs; o++) {
            float sum = 0;
            for (int i = 0; i < inputs; i++) sum += in[t * inputs + i] * weights[o * inputs + i];
            out[t * outputs + o] = sum;
        }
}

static void rms_norm(float *out, const float *in, int tokens) {
    for (int t = 0; t < tokens; t++) {
        float squares = 0;
        for (int i = 0; i < WIDTH; i++) squares += in[t * WIDTH + i] * in[t * WIDTH + i];
        float scale = 1 / sqrtf(squares / WIDTH + 1e-5f);
        for (int i = 0; i < WIDTH; i++) out[t * WIDTH + i] = in[t * WIDTH + i] * scale;
    }
}

// Each token attends to all the tokens of its own line. A row of qkv is a query, a key and a value.
static void attention(float *out, const float *qkv, int lines) {
    for (int line = 0; line < lines; line++)
        for (int t = 0; t < CONTEXT; t++)
            for (int h = 0; h < HEADS; h++) {
                const float *queries = qkv + line * CONTEXT * 3 * WIDTH + h * HEAD;
                const float *keys = queries + WIDTH, *values = keys + WIDTH;
                float scores[CONTEXT], highest = -INFINITY, total = 0;
                for (int s = 0; s < CONTEXT; s++) {
                    float dot = 0;
                    for (int i = 0; i < HEAD; i++) dot += queries[t * 3 * WIDTH + i] * keys[s * 3 * WIDTH + i];
                    scores[s] = dot / sqrtf(HEAD);
                    if (scores[s] > highest) highest = scores[s];
                }
                for (int s = 0; s < CONTEXT; s++) {
                    scores[s] = expf(scores[s] - highest);
                    total += scores[s];
                }
                for (int i = 0; i < HEAD; i++) {
                    float sum = 0;
                    for (int s = 0; s < CONTEXT; s++) sum += scores[s] * values[s * 3 * WIDTH + i];
                    out[(line * CONTEXT + t) * WIDTH + h * HEAD + i] = sum / total;
                }
            }
}

static void silu(float *x, int count) {
    for (int i = 0; i < count; i++) x[i] /= 1 + expf(-x[i]);
}

static void add(float *x, const float *y, int count) {
    for (int i = 0; i < count; i++) x[i] += y[i];
}

// Gives each token a score for every character that it might be.
static void forward(float *logits, const Model *model, const unsigned char *text, int lines) {
    int tokens = lines * CONTEXT;
    float *x = floats(tokens, WIDTH), *a = floats(tokens, WIDTH), *b = floats(tokens, WIDTH);
    float *qkv = floats(tokens, 3 * WIDTH), *hidden = floats(tokens, HIDDEN);

    for (int t = 0; t < tokens; t++)
        for (int i = 0; i < WIDTH; i++)
            x[t * WIDTH + i] = model->token[text[t] * WIDTH + i] + model->position[t % CONTEXT * WIDTH + i];

    for (int l = 0; l < LAYERS; l++) {
        const Layer *layer = &model->layers[l];
        rms_norm(a, x, tokens);
        linear(qkv, a, layer->qkv, tokens, WIDTH, 3 * WIDTH);
        attention(a, qkv, lines);
        linear(b, a, layer->project, tokens, WIDTH, WIDTH);
        add(x, b, tokens * WIDTH);

        rms_norm(a, x, tokens);
        linear(hidden, a, layer->up, tokens, WIDTH, HIDDEN);
        silu(hidden, tokens * HIDDEN);
        linear(b, hidden, layer->down, tokens, HIDDEN, WIDTH);
        add(x, b, tokens * WIDTH);
    }
    rms_norm(a, x, tokens);
    linear(logits, a, model->unembed, tokens, WIDTH, VOCAB);
    free(x), free(a), free(b), free(qkv), free(hidden);
}

static int argmax(const float *x, int count) {
    int best = 0;
    for (int i = 1; i < count; i++)
        if (x[i] > x[best]) best = i;
    return best;
}

int main(int argc, char **argv) {
    if (argc != 2) fail("usage: transformer WEIGHTS < TEXT");
    Model model = read_model(argv[1]);

    unsigned char *text = NULL;  // each line is padded with zeros to CONTEXT characters
    int lines = 0;
    for (char line[CONTEXT + 2]; fgets(line, sizeof line, stdin); lines++) {
        size_t length = strcspn(line, "\n");
        if (length > CONTEXT) fail("a line is too long");
        text = resize(text, lines + 1, CONTEXT);
        for (size_t i = 0; i < CONTEXT; i++) {
            text[lines * CONTEXT + i] = i < length ? line[i] : 0;
            if (text[lines * CONTEXT + i] >= VOCAB) fail("the text is not ASCII");
        }
    }
    if (!lines) return 0;

    float *logits = floats(lines * CONTEXT, VOCAB);
    forward(logits, &model, text, lines);

    for (int t = 0; t < lines * CONTEXT; t++)
        if (text[t] == '_') text[t] = argmax(logits + t * VOCAB, VOCAB);
    for (int line = 0; line < lines; line++) printf("%.*s\n", CONTEXT, text + line * CONTEXT);
    return 0;
}
