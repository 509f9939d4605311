"""Draws a harbour at night, as a binary PPM file.

python draw.py > before.ppm
"""

import random
import sys

import numpy as np

WIDTH, HEIGHT, SHORE = 400, 240, 150
LAMPS = [(255, 235, 170), (255, 140, 110), (130, 255, 190), (140, 200, 255), (255, 160, 240)]


def draw():
    chance = random.Random(1)
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    picture = np.zeros((HEIGHT, WIDTH, 3), np.uint8)

    def between(low, high):
        return low + int(chance.random() * (high - low))

    def disc(across, down, radius, colour):
        picture[(x - across) ** 2 + (y - down) ** 2 <= radius**2] = colour

    # The sky, the water and the moon.
    for channel, shades in enumerate([(10, 120, 40, 14), (14, 62, 48, 30), (48, 96, 92, 62)]):
        picture[..., channel] = np.interp(y, [0, SHORE - 1, SHORE, HEIGHT], shades)
    disc(335, 75, 12, (240, 236, 214))

    # Houses, with lit windows that the water reflects.
    left = 0
    while left < WIDTH:
        right, roof = left + between(20, 38), SHORE - between(18, 62)
        picture[roof:SHORE, left : right - 2] = (16, 16, between(30, 48))
        for row in range(roof + 5, SHORE - 5, 9):
            for column in range(left + 4, right - 7, 7):
                if chance.random() < 0.25:
                    picture[row : row + 3, column : column + 3] = (250, between(190, 235), 130)
                    picture[2 * SHORE - row, column - 2 : column + 5] = (190, 150, 100)
        left = right

    # Two strings of lamps.
    for lowest, middle in [(42, 110), (34, 330)]:
        wire = lowest - (x - middle) ** 2 // 420
        picture[y == wire] = (4, 4, 14)
        for number, across in enumerate(range(middle - 110, min(middle + 111, WIDTH), 22)):
            disc(across, wire[0, across] + 3, 2, LAMPS[number % len(LAMPS)])

    # A boat and a railing, close to the camera.
    picture[(y >= 215) & (y < 226) & (abs(x - 270) < 262 - y)] = (190, 70, 56)
    picture[(y > 165) & (y < 212) & (x > 270) & (x - 270 < (y - 165) * 0.7)] = (214, 208, 200)
    picture[164:215, 268:270] = (150, 120, 90)
    picture[(y >= 222) & (x < 190) & ((x % 14 < 3) | (y < 226))] = (170, 160, 150)
    return picture


if __name__ == "__main__":
    sys.stdout.buffer.write(b"P6\n%d %d\n255\n" % (WIDTH, HEIGHT) + draw().tobytes())
